#include "runtime/server/ReplyForm.h"

#include "runtime/server/Fields.h"

namespace ds4 {
namespace {

/// Collects the reply's form from several fields, which must not contradict each
/// other.
class FormReader {
public:
  void readFormat(std::string_view field, const Json &format) {
    std::string type = stringField(format, "type");
    if (type.empty() || type == "text")
      return;
    if (type != "json_schema" && type != "json_object")
      refuse("the type of '{}' must be text, json_object or json_schema, not '{:.40}'", field,
             type);
    const Json &details = format.contains("json_schema") ? format["json_schema"] : format;
    wantsJson(field);
    readSchema(field, memberOf(details, "schema"));
    form.description += stringField(details, "description");
  }

  /// Reads a schema, which may also be JSON text in a string, as vLLM allows.
  void readSchema(std::string_view field, const Json &value) {
    if (value.is_null())
      return;
    Json schema = value.is_string() ? parseJson(value.get<std::string>()).value_or(Json()) : value;
    if (!schema.is_object() && !schema.is_boolean())
      refuse("'{}' must be a JSON schema, not {:.40}", field, dumpJson(value));
    if (isText() || (!form.schema.is_null() && form.schema != schema))
      refuseBoth(field);
    form.schema = std::move(schema);
    source = field;
  }

  void wantsJson(std::string_view field) {
    if (isText())
      refuseBoth(field);
    if (source.empty())
      source = field;
  }

  void setPattern(std::string_view field, std::string text) {
    setText(field, form.pattern, std::move(text));
  }

  void setGrammar(std::string_view field, std::string text) {
    setText(field, form.grammar, std::move(text));
  }

  bool isEmpty() const { return source.empty(); }

  ReplyForm finish() && {
    if (!source.empty() && !isText() && form.schema.is_null())
      form.schema = {{"type", "object"}};
    return std::move(form);
  }

private:
  bool isText() const { return form.pattern || form.grammar; }

  void setText(std::string_view field, std::optional<std::string> &member, std::string text) {
    if (text.empty())
      return;
    if (!source.empty() && member != text)
      refuseBoth(field);
    member = std::move(text);
    source = field;
  }

  [[noreturn]] void refuseBoth(std::string_view field) const {
    refuse("'{}' and '{}' give the reply different forms; keep one of them", source, field);
  }

  ReplyForm form;
  /// The field that gave the form.
  std::string_view source;
};

std::string patternOfChoices(const Json &choices) {
  constexpr std::string_view kOperators = R"(\^$.|?*+()[]{})";
  std::string pattern;
  for (const Json &choice : choices) {
    if (!choice.is_string())
      refuse("'structured_outputs.choice' must be a list of strings");
    pattern += pattern.empty() ? "(?:" : "|";
    for (char c : choice.get_ref<const std::string &>())
      pattern.append(kOperators.find(c) == kOperators.npos ? "" : "\\").push_back(c);
  }
  return pattern.empty() ? "" : pattern + ")";
}

} // namespace

ReplyForm readReplyForm(const Json &body, const ReplyForm &usual, const Json *formatOverride) {
  FormReader reader;
  reader.readFormat("response_format", objectField(body, "response_format"));
  reader.readFormat("text.format", formatOverride ? *formatOverride
                                                  : objectField(memberOf(body, "text"), "format"));
  reader.readFormat("output_config.format",
                    objectField(objectField(body, "output_config"), "format"));
  reader.readFormat("output_format", memberOf(body, "output_format"));
  for (std::string_view field : {"json_schema", "guided_json"})
    reader.readSchema(field, memberOf(body, field));
  for (std::string_view field : {"guided_regex", "regex"})
    reader.setPattern(field, stringField(body, field));
  for (std::string_view field : {"grammar", "guided_grammar", "ebnf"})
    reader.setGrammar(field, stringField(body, field));

  const Json &outputs = objectField(body, "structured_outputs");
  reader.readSchema("structured_outputs.json", memberOf(outputs, "json"));
  if (flagField(outputs, "json_object").value_or(false))
    reader.wantsJson("structured_outputs.json_object");
  reader.setPattern("structured_outputs.regex", stringField(outputs, "regex"));
  reader.setGrammar("structured_outputs.grammar", stringField(outputs, "grammar"));
  // Unlike `guided_choice`, this constrains only the content, so the model can still reason first.
  reader.setPattern("structured_outputs.choice", patternOfChoices(arrayField(outputs, "choice")));
  if (reader.isEmpty() && memberOf(body, "grammar").is_null())
    return usual;
  return std::move(reader).finish();
}

} // namespace ds4
