// A scanner for streamed text that may be incomplete. Once its verdict is not `Good`, it keeps that
// verdict and reads nothing, so a parser need not check after each step. Only the verdict
// `NeedsMore` can change when more text arrives.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ds4 {

constexpr std::string_view kWhiteSpace = " \t\r\n";

std::string_view trimmed(std::string_view text);

/// Whether more text may come, and if not, whether a limit or the model itself ended the reply.
enum class Ending : uint8_t { NotYet, Cut, Natural };

class Scanner {
public:
  enum class Verdict : uint8_t { Good, NeedsMore, Mismatch };

  Scanner(std::string_view text, Ending ending) : text(text), ending(ending) {}

  Verdict verdict() const { return state; }
  bool isGood() const { return state == Verdict::Good; }
  std::string_view rest() const { return text; }
  /// Returns a scanner that starts `offset` bytes further on.
  Scanner ahead(size_t offset) const { return {text.substr(offset), ending}; }

  /// Sets the verdict, unless the scanner has already failed.
  void settle(Verdict verdict);
  void reject() { settle(Verdict::Mismatch); }
  /// Records that the text ended before the thing that was being read.
  void runOut() { settle(ending == Ending::NotYet ? Verdict::NeedsMore : Verdict::Mismatch); }
  std::string_view advance(size_t size);

  // The functions below skip white space first. A tag is matched as described at `TagPair` in
  // ChatSyntax.h, and an empty tag never matches.
  bool isAtEnd();
  bool isAtNaturalEnd() { return isAtEnd() && ending == Ending::Natural; }
  bool sees(std::string_view tag) { return match(tag) > 0; }
  bool take(std::string_view tag) { return !advance(match(tag)).empty(); }
  /// Rejects the text unless the tag is empty or comes next.
  void expect(std::string_view tag);

  /// Reads a nonempty text up to one of the `delimiters`, a special token or the line's end.
  std::string_view word(std::string_view delimiters);
  /// Reads a word that is short enough to be the name of a tool or an argument.
  std::string_view name(std::string_view delimiters);
  /// Reads a JSON string, or a string in single quotes. Line breaks in it need no escape. If the
  /// text runs out, returns the string's start.
  std::string quoted();

private:
  void skipSpace() { advance(text.find_first_not_of(kWhiteSpace)); }
  size_t match(std::string_view tag);
  std::string_view readWord(std::string_view delimiters, size_t mostBytes);

  std::string_view text;
  Ending ending;
  Verdict state = Verdict::Good;
};

} // namespace ds4
