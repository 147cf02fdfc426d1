#include "runtime/grammar/Schema.h"

#include <algorithm>

namespace ds4 {
namespace {

constexpr int kMaxDepth = 32;
/// Combinations multiply, so a short schema can stand for a huge one.
constexpr size_t kMaxBytesHandled = size_t{16} << 20;

constexpr std::string_view kTypes[] = {"object", "array", "string", "number", "boolean", "null"};
/// These combine schemas, or say nothing of a value.
constexpr std::string_view kNotCopied[] = {"$ref",    "allOf",       "anyOf",       "oneOf",
                                           "$defs",   "definitions", "description", "title",
                                           "default", "examples",    "$schema",     "$id"};
constexpr std::pair<std::string_view, std::string_view> kTypeOfKeyword[] = {
    {"properties", "object"}, {"required", "object"},   {"additionalProperties", "object"},
    {"items", "array"},       {"prefixItems", "array"}, {"pattern", "string"},
    {"minLength", "string"},  {"maxLength", "string"},  {"minimum", "number"},
    {"maximum", "number"}};

Json asList(const Json &value) { return value.is_array() ? value : Json::array({value}); }

bool holds(const Json &list, const Json &value) {
  return std::ranges::any_of(list, [&](const Json &item) { return item == value; });
}

Json commonTypes(const Json &left, const Json &right) {
  Json common = Json::array();
  for (const Json &type : left)
    if (holds(right, type) || (type == "integer" && holds(right, "number")))
      common.push_back(type);
    else if (type == "number" && holds(right, "integer"))
      common.push_back("integer");
  return common;
}

/// Without a `type`, the one that its other keywords are about, or else all.
std::vector<std::string> typesOf(const Json &schema) {
  std::vector<std::string> types;
  if (schema.contains("type")) {
    for (const Json &type : schema["type"])
      if (type.is_string())
        types.push_back(type);
    return types;
  }
  for (auto [keyword, type] : kTypeOfKeyword)
    if (schema.contains(keyword) && !schema.contains("enum"))
      return {std::string(type)};
  return {std::begin(kTypes), std::end(kTypes)};
}

} // namespace

bool hasType(const Json &value, std::string_view type) {
  if (type == "integer" && value.is_number())
    return value.get<double>() == std::floor(value.get<double>());
  return type == value.type_name();
}

bool Schema::spend(const Json &schema) {
  constexpr size_t kOverhead = 16;
  bytesHandled += dumpJson(schema).size() + kOverhead;
  if (outcome && bytesHandled > kMaxBytesHandled)
    outcome = fail("the schema grows past {} MiB when its references and combinations are "
                   "resolved; simplify it",
                   kMaxBytesHandled >> 20);
  return outcome.has_value();
}

const Json &Schema::resolve(const std::string &reference) {
  static const Json nothing = false;
  try {
    if (reference.starts_with('#'))
      return document.at(Json::json_pointer(reference.substr(1)));
  } catch (const Json::exception &) { // NOLINT(bugprone-empty-catch): reported below.
  }
  outcome = fail("the schema's reference '{:.200}' leads to no part of it; use one such as "
                 "#/$defs/NAME",
                 reference);
  return nothing;
}

void Schema::mergeKeyword(Json &schema, const std::string &keyword, const Json &value) {
  auto both = [](const Json &left, const Json &right) {
    return Json{{"allOf", Json::array({left, right})}};
  };
  auto [entry, isNew] = schema.emplace(keyword, Json(value));
  Json &kept = *entry;
  if (isNew || kept == value)
    return;
  if (keyword == "type") {
    kept = commonTypes(kept, value);
  } else if (keyword == "enum") {
    std::erase_if(kept.get_ref<Json::array_t &>(), [&](auto &item) { return !holds(value, item); });
  } else if (keyword == "required" && kept.is_array() && value.is_array()) {
    kept.insert(kept.end(), value.begin(), value.end());
  } else if (keyword == "properties" && kept.is_object() && value.is_object()) {
    for (const auto &[name, property] : value.get_ref<const Json::object_t &>())
      kept[name] = kept.contains(name) ? both(kept[name], property) : property;
  } else if (keyword == "items" || keyword == "additionalProperties") {
    kept = both(kept, value);
  } else if (keyword.starts_with("min") || keyword == "exclusiveMinimum") {
    kept = std::max(kept, value);
  } else if (keyword.starts_with("max") || keyword == "exclusiveMaximum") {
    kept = std::min(kept, value);
  } else {
    droppedKeywords.insert(keyword);
  }
}

std::vector<Json> Schema::combine(const std::vector<Json> &left, const std::vector<Json> &right) {
  std::vector<Json> combined;
  for (const Json &first : left)
    for (const Json &second : right) {
      Json &merged = combined.emplace_back(first);
      for (const auto &[keyword, value] : second.get_ref<const Json::object_t &>())
        mergeKeyword(merged, keyword, value);
      if (!spend(merged))
        return {};
    }
  return combined;
}

/// In the results, `type` and `enum` are lists, and `const` has become an `enum`.
std::vector<Json> Schema::flatten(const Json &schema, int depth) {
  if (schema == false || depth > kMaxDepth || !outcome)
    return {};
  Json own = Json::object();
  if (!schema.is_object())
    return {own};
  for (const auto &[keyword, value] : schema.get_ref<const Json::object_t &>()) {
    if (keyword == "const")
      mergeKeyword(own, "enum", Json::array({value}));
    else if (std::ranges::count(kNotCopied, keyword) == 0)
      mergeKeyword(own, keyword, keyword == "type" || keyword == "enum" ? asList(value) : value);
  }
  if (!spend(own))
    return {};

  std::vector<Json> results = {std::move(own)};
  if (const Json &reference = memberOf(schema, "$ref"); reference.is_string())
    results = combine(results, flatten(resolve(reference), depth + 1));
  for (const Json &part : memberOf(schema, "allOf"))
    results = combine(results, flatten(part, depth + 1));
  for (std::string_view keyword : {"anyOf", "oneOf"}) {
    if (!schema.contains(keyword))
      continue;
    std::vector<Json> options;
    for (const Json &option : schema[keyword])
      std::ranges::move(flatten(option, depth + 1), std::back_inserter(options));
    results = combine(results, options);
  }
  return results;
}

std::vector<Json> Schema::alternatives(const Json &schema) {
  std::vector<Json> results;
  for (Json &flat : flatten(schema, 0))
    for (const std::string &type : typesOf(flat)) {
      for (const Json &value : memberOf(flat, "enum"))
        if (hasType(value, type))
          results.push_back({{"type", type}, {"const", value}});
      if (!flat.contains("enum") && spend(flat))
        results.emplace_back(flat)["type"] = type;
    }
  return results;
}

} // namespace ds4
