// Rules for the values that a JSON Schema allows. They may leave some out: properties come in the
// schema's order, and an object that names any has no others.
#pragma once

#include "runtime/grammar/PatternRules.h"
#include "runtime/grammar/Schema.h"

#include <deque>
#include <unordered_map>

namespace ds4 {

class SchemaRules {
public:
  /// With `rawQuote`, values are written as Gemma writes them: strings unescaped between two such
  /// quotes, and keys bare and sorted. All three arguments must outlive this.
  SchemaRules(Grammar &grammar, const Json &document, std::string_view rawQuote = {});

  std::vector<Json> alternatives(const Json &schema) { return reader.alternatives(schema); }

  /// The rule is whole only after `finish`.
  Rule value(const Json &schema);
  /// These three take one of the `alternatives`.
  Rule alternative(const Json &schema);
  /// The characters of a string, unquoted and unescaped, among which `closingTag` never stands.
  Rule rawString(const Json &schema, std::string_view closingTag);
  using MemberRule = std::function<Rule(const std::string &name, const Json &schema)>;
  Rule members(const Json &schema, const MemberRule &member, Rule separator);

  /// What JSON may have between its parts. Bounded, since a model that is stuck fills it for ever.
  Rule space() const { return spaceRule; }

  /// Returns the keywords that the rules do not enforce.
  Result<std::set<std::string>> finish();

private:
  Rule constant(const Json &json);
  Rule key(const std::string &name);
  Rule jsonCharacter(const CharacterSet &set);
  std::optional<Rule> shapedString(const Json &schema, const SpellCharacter &spell);
  Rule string(const Json &schema);
  Rule array(const Json &schema);
  Rule object(const Json &schema);
  Rule enclose(std::string_view open, Rule inside, std::string_view close);

  Grammar &grammar;
  Schema reader;
  std::string_view rawQuote;
  Rule spaceRule, comma, colon;
  /// By the schema's text, which closes recursions.
  std::unordered_map<std::string, Rule> known;
  std::deque<std::pair<Rule, Json>> undefined;
  std::set<std::string> unenforced;
};

} // namespace ds4
