#include "runtime/grammar/SchemaRules.h"

#include "runtime/grammar/NumberRules.h"

#include <algorithm>

namespace ds4 {
namespace {

constexpr size_t kMaxRules = 1'000'000;

constexpr std::string_view kUnenforced[] = {"not",
                                            "if",
                                            "multipleOf",
                                            "uniqueItems",
                                            "contains",
                                            "minProperties",
                                            "maxProperties",
                                            "dependentRequired",
                                            "dependentSchemas",
                                            "dependencies"};

uint32_t countOf(const Json &schema, std::string_view keyword, uint32_t otherwise) {
  const Json &count = memberOf(schema, keyword);
  return count.is_number()
             ? static_cast<uint32_t>(std::clamp<double>(count, 0, Grammar::kUnbounded))
             : otherwise;
}

NumberRange rangeOf(const Json &schema) {
  // As the lower bound of the values times `sign`. Draft 4 marks a bound as exclusive by a flag.
  auto bound = [&](std::string_view inclusive, std::string_view exclusive, double sign) {
    const Json &closed = memberOf(schema, inclusive), &open = memberOf(schema, exclusive);
    double least = closed.is_number() ? sign * closed.get<double>() : -HUGE_VAL;
    if (open.is_number())
      return std::max(least, std::nextafter(sign * open.get<double>(), HUGE_VAL));
    return open == true ? std::nextafter(least, HUGE_VAL) : least;
  };
  return {bound("minimum", "exclusiveMinimum", 1), -bound("maximum", "exclusiveMaximum", -1),
          schema["type"] == "integer"};
}

} // namespace

SchemaRules::SchemaRules(Grammar &grammar, const Json &document, std::string_view rawQuote)
    : grammar(grammar), reader(document), rawQuote(rawQuote), spaceRule(grammar.sequence({})) {
  if (rawQuote.empty()) {
    Rule indent = grammar.repeat(grammar.character({{'\t', '\t'}, {' ', ' '}}), 0, 24);
    spaceRule = grammar.choice(
        {spaceRule, grammar.literal(" "), grammar.sequence({grammar.literal("\n"), indent})});
  }
  comma = grammar.sequence({grammar.literal(","), spaceRule});
  colon = grammar.sequence({grammar.literal(":"), spaceRule});
}

Rule SchemaRules::value(const Json &schema) {
  auto [entry, isNew] = known.try_emplace(dumpJson(schema));
  if (isNew)
    undefined.emplace_back(entry->second = grammar.choice(), schema);
  return entry->second;
}

Result<std::set<std::string>> SchemaRules::finish() {
  for (; !undefined.empty() && grammar.size() <= kMaxRules; undefined.pop_front())
    for (const Json &option : alternatives(undefined.front().second))
      grammar.addOption(undefined.front().first, alternative(option));
  DS4_TRY(reader.status());
  if (grammar.size() > kMaxRules)
    return fail("the schema needs more than the limit of {} rules; simplify it", kMaxRules);
  unenforced.insert(reader.dropped().begin(), reader.dropped().end());
  return unenforced;
}

Rule SchemaRules::alternative(const Json &schema) {
  if (grammar.size() > kMaxRules)
    return grammar.choice();
  for (std::string_view keyword : kUnenforced)
    if (schema.contains(keyword) && !(keyword == "uniqueItems" && schema[keyword] == false))
      unenforced.emplace(keyword);
  std::string_view type = textOf(schema, "type");
  if (schema.contains("const"))
    return constant(schema["const"]);
  if (type == "object")
    return object(schema);
  if (type == "array")
    return array(schema);
  if (type == "string")
    return string(schema);
  if (type == "integer" || type == "number")
    return numberRule(grammar, rangeOf(schema));
  if (type == "boolean")
    return grammar.choice({constant(true), constant(false)});
  return type == "null" ? constant(nullptr) : grammar.choice();
}

Rule SchemaRules::enclose(std::string_view open, Rule inside, std::string_view close) {
  return grammar.sequence(
      {grammar.literal(open), spaceRule, inside, spaceRule, grammar.literal(close)});
}

Rule SchemaRules::key(const std::string &name) {
  return grammar.sequence({grammar.literal(rawQuote.empty() ? dumpJson(name) : name), colon});
}

Rule SchemaRules::constant(const Json &json) {
  if (json.is_string() && !rawQuote.empty())
    return enclose(rawQuote, grammar.literal(json.get_ref<const std::string &>()), rawQuote);
  if (!json.is_structured())
    return grammar.literal(dumpJson(json));
  std::vector<Rule> parts;
  for (const auto &item : json.items()) {
    if (!parts.empty())
      parts.push_back(comma);
    if (json.is_object())
      parts.push_back(key(item.key()));
    parts.push_back(constant(item.value()));
  }
  Rule inside = grammar.sequence(std::move(parts));
  return json.is_object() ? enclose("{", inside, "}") : enclose("[", inside, "]");
}

Rule SchemaRules::jsonCharacter(const CharacterSet &set) {
  Rule options =
      grammar.choice({grammar.character(set.without({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}))});
  for (char c : std::string_view("\"\\\b\f\n\r\t"))
    if (set.contains(c))
      grammar.addOption(options, grammar.literal(dumpJson(std::string(1, c)).substr(1, 2)));
  if (set.complement().ranges().empty()) {
    constexpr std::string_view kAnyButSurrogates =
        R"(\\/|\\u([0-9a-cefA-CEF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})";
    auto plain = [&](const CharacterSet &one) { return grammar.character(one); };
    grammar.addOption(options, *patternRule(grammar, kAnyButSurrogates, plain));
  }
  return options;
}

/// Empty if the schema allows any string.
std::optional<Rule> SchemaRules::shapedString(const Json &schema, const SpellCharacter &spell) {
  uint32_t least = countOf(schema, "minLength", 0),
           most = countOf(schema, "maxLength", Grammar::kUnbounded);
  std::string_view pattern = schema.contains("pattern") ? textOf(schema, "pattern")
                                                        : patternOfFormat(textOf(schema, "format"));
  if (std::optional<Rule> rule =
          pattern.empty() ? std::nullopt : patternRule(grammar, pattern, spell)) {
    for (const char *keyword : {"minLength", "maxLength"})
      if (schema.contains(keyword))
        unenforced.insert(fmt::format("{} beside a pattern or format", keyword));
    return rule;
  }
  if (!pattern.empty())
    unenforced.insert(fmt::format("the pattern {:.80}", pattern));
  if (least == 0 && most == Grammar::kUnbounded)
    return std::nullopt;
  return grammar.repeat(spell(CharacterSet::all()), least, most);
}

Rule SchemaRules::rawString(const Json &schema, std::string_view closingTag) {
  if (schema.contains("const"))
    return grammar.literal(textOf(schema, "const"));
  // A string of a given shape avoids the tag by doing without its first character where it can.
  auto spell = [&](const CharacterSet &set) {
    CharacterSet safe = set.without(CharacterSet::of(closingTag.front()));
    return grammar.character(safe.ranges().empty() ? set : safe);
  };
  std::optional<Rule> shaped = shapedString(schema, spell);
  return shaped ? *shaped : grammar.textWithout(closingTag);
}

Rule SchemaRules::string(const Json &schema) {
  if (!rawQuote.empty())
    return enclose(rawQuote, rawString(schema, rawQuote), rawQuote);
  std::optional<Rule> shaped =
      shapedString(schema, [&](const CharacterSet &set) { return jsonCharacter(set); });
  Rule quote = grammar.literal("\"");
  return grammar.sequence(
      {quote, shaped ? *shaped : grammar.repeat(jsonCharacter(CharacterSet::all())), quote});
}

Rule SchemaRules::array(const Json &schema) {
  uint32_t least = countOf(schema, "minItems", 0),
           most = countOf(schema, "maxItems", Grammar::kUnbounded);
  bool isOldTuple = memberOf(schema, "items").is_array();
  const Json &leading = memberOf(schema, isOldTuple ? "items" : "prefixItems");
  Rule other = value(memberOf(schema, isOldTuple ? "additionalItems" : "items"));
  uint32_t listed = leading.is_array() ? leading.size() : 0;

  // From the back. The first item has no comma, so it is always spelled out.
  uint32_t count = std::min(std::max(listed, 1U), most);
  Rule rest = grammar.repeat(grammar.sequence({comma, other}), std::max(least, count) - count,
                             most == Grammar::kUnbounded ? most : most - count);
  while (count-- > 0) {
    rest = grammar.sequence({count < listed ? value(leading[count]) : other, rest});
    if (count > 0)
      rest = grammar.sequence({comma, rest});
    if (count >= least)
      rest = grammar.optional(rest);
  }
  return enclose("[", rest, "]");
}

Rule SchemaRules::members(const Json &schema, const MemberRule &member, Rule separator) {
  const Json &properties = memberOf(schema, "properties");
  std::vector<std::string> names;
  if (properties.is_object())
    for (const auto &[name, property] : properties.get_ref<const Json::object_t &>())
      names.push_back(name);
  std::set<std::string> required;
  for (const Json &name : memberOf(schema, "required"))
    if (name.is_string() && required.insert(name).second && !properties.contains(name))
      names.push_back(name);
  if (!rawQuote.empty())
    std::ranges::sort(names);

  // The members from some name on: if none came before them, and if one did.
  Rule first = grammar.sequence({}), later = first;
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    Rule own = member(*name, properties.contains(*name) ? properties[*name]
                                                        : memberOf(schema, "additionalProperties"));
    Rule leading = grammar.sequence({own, later}),
         following = grammar.sequence({separator, leading});
    first = required.contains(*name) ? leading : grammar.choice({leading, first});
    later = required.contains(*name) ? following : grammar.choice({following, later});
  }
  return first;
}

Rule SchemaRules::object(const Json &schema) {
  if (schema.contains("properties") || !memberOf(schema, "required").empty()) {
    auto member = [&](const std::string &name, const Json &property) {
      return grammar.sequence({key(name), value(property)});
    };
    return enclose("{", members(schema, member, comma), "}");
  }
  for (const char *keyword : {"patternProperties", "propertyNames"})
    if (schema.contains(keyword))
      unenforced.insert(keyword);
  Rule name =
      rawQuote.empty()
          ? string(Json::object())
          : grammar.repeat(grammar.character({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}), 1);
  Rule member = grammar.sequence({name, colon, value(memberOf(schema, "additionalProperties"))});
  Rule all = grammar.sequence({member, grammar.repeat(grammar.sequence({comma, member}))});
  return enclose("{", grammar.optional(all), "}");
}

} // namespace ds4
