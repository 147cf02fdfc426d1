// Reads the schema, pattern or grammar that a reply must match, under the field names of all the
// APIs.
#pragma once

#include "runtime/support/json/Json.h"

#include <optional>

namespace ds4 {

/// At most one of `schema`, `pattern` and `grammar` is set.
struct ReplyForm {
  Json schema;
  /// A regular expression for the whole text.
  std::optional<std::string> pattern;
  /// A grammar in GBNF.
  std::optional<std::string> grammar;
  /// What the client wants the model to be told about the schema.
  std::string description;
};

/// Returns `usual` if the request gives no form, unless its `grammar` is an empty string. If
/// `formatOverride` is given, it replaces the request's `text.format`.
ReplyForm readReplyForm(const Json &body, const ReplyForm &usual,
                        const Json *formatOverride = nullptr);

} // namespace ds4
