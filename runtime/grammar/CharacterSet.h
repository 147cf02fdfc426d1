// Sets of Unicode characters.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ds4 {

class CharacterSet {
public:
  struct Range {
    char32_t first;
    char32_t last;
  };

  CharacterSet() = default;
  CharacterSet(std::initializer_list<Range> ranges);
  static CharacterSet of(char32_t character) { return {{character, character}}; }
  static CharacterSet all() { return CharacterSet().complement(); }

  void add(const CharacterSet &other);
  CharacterSet complement() const;
  CharacterSet without(const CharacterSet &other) const;
  bool contains(char32_t character) const;
  /// Ascending and apart.
  const std::vector<Range> &ranges() const { return sorted; }

private:
  void normalize();

  std::vector<Range> sorted;
};

/// Stops at the first byte that is not UTF-8.
std::u32string decodeUtf8(std::string_view text);
std::string encodeUtf8(char32_t character);

} // namespace ds4
