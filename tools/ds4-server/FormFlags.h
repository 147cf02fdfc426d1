// The flags that give a grammar or a schema to the requests that ask for no format.
#pragma once

#include "runtime/server/ReplyForm.h"

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace ds4 {

class Service;

/// At most one of the members is set.
struct FormFlags {
  std::string grammar, grammarFile, schema, schemaFile;

  Result<ReplyForm> read() const;
};

void addFormFlags(CLI::App &app, FormFlags &flags);

/// Builds the constraint of the service's default form, so that a mistake shows at the start.
Status checkDefaultForm(const Service &service);

} // namespace ds4
