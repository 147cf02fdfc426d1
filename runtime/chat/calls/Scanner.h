// Reads text of which more may come. Once it is not `Good` it stays so and reads nothing, so a
// parser can run to its end unchecked. More text changes no verdict but `NeedsMore`.
#pragma once

#include "runtime/json/Json.h"

namespace ds4 {

class Scanner {
public:
  enum class Verdict : uint8_t { Good, NeedsMore, Mismatch };

  /// If the text `isWhole`, no more will come.
  Scanner(std::string_view text, bool isWhole) : text(text), isWhole(isWhole) {}

  Verdict verdict() const { return state; }
  bool isGood() const { return state == Verdict::Good; }
  std::string_view rest() const { return text; }
  void reject() { settle(Verdict::Mismatch); }

  // These skip white space first.
  bool isAtEnd();
  bool sees(std::string_view literal);
  bool take(std::string_view literal);
  void expect(std::string_view literal);
  /// A model may end its reply without the last closing tag.
  void expectUnlessAtEnd(std::string_view literal);
  /// A short, nonempty text on one line, up to one of the `delimiters`, which is left.
  std::string_view word(std::string_view delimiters);
  /// An object, an array or a string.
  Json json();

  /// The text before `tag`, which is taken too. With `followers`, the tag counts only where one of
  /// them comes next.
  std::string_view until(std::string_view tag,
                         std::initializer_list<std::string_view> followers = {});

private:
  void settle(Verdict verdict);
  void runOut() { settle(isWhole ? Verdict::Mismatch : Verdict::NeedsMore); }
  void skipSpace();
  std::string_view advance(size_t size);

  std::string_view text;
  bool isWhole;
  Verdict state = Verdict::Good;
};

constexpr std::string_view kWhiteSpace = " \t\r\n";

} // namespace ds4
