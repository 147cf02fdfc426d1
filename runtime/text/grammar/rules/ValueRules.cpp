#include "runtime/text/grammar/rules/ValueRules.h"

#include "runtime/text/grammar/rules/NumberAutomaton.h"

#include <algorithm>

namespace ds4::schemas {

std::string escapedForPattern(std::string_view text) {
  std::string escaped;
  for (char32_t character : decodeUtf8(text))
    escaped += fmt::format("\\u{{{:x}}}", uint32_t{character});
  return escaped;
}

ValueRules::ValueRules(Grammar &grammar, SchemaDocument &document, const ValueNotation &notation)
    : grammar(grammar), document(document), notation(notation), finder(document, grammar.budget()),
      strings(grammar), nothing(grammar.choice()), space(grammar.sequence({})),
      quote(grammar.literal(notation.rawQuote.empty() ? "\"" : notation.rawQuote)) {
  // White space is bounded, since a model that is stuck would write it forever.
  constexpr uint32_t kMaxIndent = 24;
  if (notation.rawQuote.empty()) {
    Rule indent = grammar.repeat(grammar.character({{'\t', '\t'}, {' ', ' '}}), 0, kMaxIndent);
    space = grammar.choice(
        {space, grammar.literal(" "), grammar.sequence({grammar.literal("\n"), indent})});
  }
  comma = grammar.sequence({grammar.literal(","), space});
  colon = grammar.sequence({grammar.literal(":"), space});
}

Result<Rule> ValueRules::anyValue() { return finish(value({{document.root}})); }

Result<Rule> ValueRules::arguments() {
  Place place = notation.nameOpen.empty() ? Place::Nested : Place::Tagged;
  Conditions conditions = {{document.root}};
  Shapes shapes = finder.shapesOf(conditions);
  Rule root = grammar.choice();
  for (const Value *listed : listedValues(shapes, conditions))
    if (listed->type == kObject)
      grammar.addOption(root, constantObject(*listed, place));
  for (const Shape &shape : shapes)
    if (!shape.constants && shape.types & kObject && !isTooLarge())
      grammar.addOption(root, object(shape.object, place));
  return finish(root);
}

Rule ValueRules::value(const Conditions &conditions, Place place) {
  grammar.budget().spend(8 + 4 * conditions.size());
  auto [entry, isNew] = known.try_emplace({ShapeFinder::simplified(conditions), place});
  if (isNew)
    undefined.emplace_back(entry->second = grammar.choice(), entry->first);
  return entry->second;
}

bool ValueRules::isTooLarge() const {
  return grammar.budget().isExhausted() || grammar.bytes() > Grammar::kMaxBytes;
}

Result<Rule> ValueRules::finish(Rule root) {
  for (; !undefined.empty() && !isTooLarge(); undefined.pop_front()) {
    const auto &[rule, key] = undefined.front();
    define(rule, key.first, key.second);
  }
  if (isTooLarge())
    return fail(
        "the schema is too large or too complex: its grammar needs more than the limit of {} "
        "MiB, or too much work; simplify its combinations and patterns",
        Grammar::kMaxBytes >> 20);
  return root;
}

void ValueRules::define(Rule rule, const Conditions &conditions, Place place) {
  Shapes shapes = finder.shapesOf(conditions);
  Names texts;
  for (const Value *listed : listedValues(shapes, conditions))
    if (listed->type == kString)
      texts.emplace_back(listed->text);
    else if (!isTooLarge())
      grammar.addOption(rule, constant(*listed, place));
  if (!texts.empty())
    grammar.addOption(rule, constantStrings(std::move(texts), place));
  for (const Shape &shape : shapes) {
    if (shape.constants || isTooLarge())
      continue;
    if (shape.types & kString)
      grammar.addOption(rule, string(stringsOf(shape), place));
    if (shape.types & kNumber)
      grammar.addOption(rule, placed(number(shape), place));
    if (shape.types & kArray)
      grammar.addOption(rule, placed(array(shape.array), place));
    if (shape.types & kObject)
      grammar.addOption(rule, placed(object(shape.object, Place::Nested), place));
  }
}

/// Returns the valid values among the shapes' constants, null and the booleans. Each is tried
/// against the conditions themselves, which is exact even where the shapes are not.
std::vector<const Value *> ValueRules::listedValues(const Shapes &shapes,
                                                    const Conditions &conditions) {
  static const Constant words[] = {
      {"null;", {kNull, "null"}}, {"true;", {kBoolean, "true"}}, {"false;", {kBoolean, "false"}}};
  static const std::vector<const Constant *> wordList = {&words[0], &words[1], &words[2]};
  std::set<std::string_view> seen;
  std::vector<const Value *> values;
  for (const Shape &shape : shapes)
    for (const Constant *listed : shape.constants ? *shape.constants : wordList)
      if (grammar.budget().spend(4) && shape.types & listed->second.type &&
          seen.insert(listed->first).second && finder.mayAllow(conditions, listed->second))
        values.push_back(&listed->second);
  return values;
}

/// Adds the opening tag, if `place` has one, to a value that is not a string.
Rule ValueRules::placed(Rule nested, Place place) {
  return place == Place::Nested ? nested
                                : grammar.sequence({grammar.literal(notation.jsonOpen), nested});
}

Rule ValueRules::constant(const Value &value, Place place) {
  grammar.budget().spend(8);
  if (value.type == kString)
    return constantStrings({value.text}, place);
  if (value.type == kObject)
    return placed(constantObject(value, Place::Nested), place);
  if (value.type == kArray) {
    std::vector<Rule> parts;
    for (const Value &item : value.children)
      parts.insert(parts.end(), {parts.empty() ? space : comma, constant(item)});
    return placed(enclose("[", grammar.sequence(std::move(parts)), "]"), place);
  }
  // A number may be written as the schema spells it, in plain digits, or as an integer with ".0".
  std::set<std::string> spellings = {value.text};
  if (value.type & kNumber) {
    std::string plain = value.number().toString();
    spellings.insert(plain);
    if (plain.find_first_of(".e") == plain.npos && value.number().fitsDouble() &&
        !document.hasDigitsOnlyIntegers)
      spellings.insert(plain + ".0");
  }
  Rule options = grammar.choice();
  for (const std::string &spelling : spellings)
    grammar.addOption(options, grammar.literal(spelling));
  return placed(options, place);
}

Rule ValueRules::number(const Shape &shape) {
  constexpr size_t kWorkOfRange = 200, kMaxSteps = 16;
  const Decimal one("1", 0);
  NumberSet set = numbersWithin(shape.number.minimums, shape.number.maximums);
  std::vector<Decimal> steps = shape.number.steps;
  set.excludedSteps = shape.number.excludedSteps;
  steps.resize(std::min(steps.size(), kMaxSteps));
  set.excludedSteps.resize(std::min(set.excludedSteps.size(), kMaxSteps));
  if (!(shape.types & kFraction)) {
    steps.push_back(one);
    set.isDigitsOnly = document.hasDigitsOnlyIntegers;
  } else if (!(shape.types & kInteger)) {
    set.excludedSteps.push_back(one);
  }
  for (const Decimal &step : steps)
    set.step = set.step ? set.step->leastCommonMultiple(step) : step;

  std::set<Decimal> holes;
  for (const Value *excluded : shape.excluded)
    if (excluded->type & kNumber)
      holes.insert(excluded->number());
  Rule ranges = grammar.choice();
  for (const Decimal &hole : holes) {
    if (!grammar.budget().spend(kWorkOfRange))
      return nothing;
    NumberSet below = set;
    below.most = std::min(set.most, justBelow(hole));
    grammar.addOption(ranges, numberRule(grammar, below));
    set.least = std::max(set.least, justAbove(hole));
  }
  grammar.budget().spend(kWorkOfRange);
  grammar.addOption(ranges, numberRule(grammar, set));
  return ranges;
}

Escaping ValueRules::escapingAt(Place place) const {
  return place == Place::Nested && notation.rawQuote.empty() ? Escaping::Json : Escaping::None;
}

/// Returns the text that a raw string must not contain. It is empty if strings are escaped, or if a
/// special token closes them.
std::string_view ValueRules::forbiddenAt(Place place) const {
  std::string_view closing = place == Place::Tagged ? notation.valueClose : notation.rawQuote;
  size_t first = closing.find_first_not_of('\n');
  if (first == closing.npos)
    return closing;
  if (closing.find('\xFF') != closing.npos)
    return "";
  return closing.substr(first, closing.find_last_not_of('\n') + 1 - first);
}

Rule ValueRules::quoted(Rule characters, Place place) {
  return place == Place::Tagged
             ? grammar.sequence({grammar.literal(notation.stringOpen), characters})
             : grammar.sequence({quote, characters, quote});
}

Rule ValueRules::constantStrings(Names texts, Place place) {
  if (std::string_view tag = forbiddenAt(place); !tag.empty())
    std::erase_if(texts, [&](std::string_view text) { return text.find(tag) != text.npos; });
  std::ranges::sort(texts);
  return quoted(strings.constants(texts, escapingAt(place)), place);
}

Rule ValueRules::string(const StringShape &shape, Place place) {
  StringShape text;
  if (std::string_view tag = forbiddenAt(place); !tag.empty())
    text.searches = {{patternOf(escapedForPattern(tag)), true}};
  narrow(text, shape);
  return quoted(strings.text(text, escapingAt(place)).value_or(nothing), place);
}

/// Wraps `inside` in brackets. A nonempty `inside` must match its own leading white space.
Rule ValueRules::enclose(std::string_view open, Rule inside, std::string_view close) {
  return grammar.sequence({grammar.literal(open), inside, space, grammar.literal(close)});
}

/// Compiles and caches a pattern that this class generates, which is therefore well formed.
const Pattern *ValueRules::patternOf(const std::string &source) {
  auto [entry, isNew] = ownPatterns.try_emplace(source);
  if (isNew)
    entry->second = Pattern::compile(source, grammar.budget()).value();
  return &entry->second;
}

} // namespace ds4::schemas
