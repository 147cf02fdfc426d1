// Reads a JSON Schema as plain alternatives.
#pragma once

#include "runtime/json/Json.h"

#include <set>

namespace ds4 {

class Schema {
public:
  /// References lead into `document`, which must outlive this.
  explicit Schema(const Json &document) : document(document) {}

  /// Objects free of references and combinations at their top, each with one `type`, and perhaps a
  /// `const`. `oneOf` counts as `anyOf`.
  std::vector<Json> alternatives(const Json &schema);

  /// Why some alternatives were left out, if any were.
  const Status &status() const { return outcome; }
  /// Keywords that stood twice in a combination, of which only one was kept.
  const std::set<std::string> &dropped() const { return droppedKeywords; }

private:
  std::vector<Json> flatten(const Json &schema, int depth);
  std::vector<Json> combine(const std::vector<Json> &left, const std::vector<Json> &right);
  void mergeKeyword(Json &schema, const std::string &keyword, const Json &value);
  const Json &resolve(const std::string &reference);
  bool spend(const Json &schema);

  const Json &document;
  Status outcome;
  std::set<std::string> droppedKeywords;
  size_t bytesHandled = 0;
};

/// Whether `value` is of the schema's `type`.
bool hasType(const Json &value, std::string_view type);

} // namespace ds4
