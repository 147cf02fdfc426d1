#include "tools/ds4-server/FormFlags.h"

#include "runtime/server/Service.h"
#include "runtime/support/os/File.h"
#include "runtime/text/chat/ReplyConstraint.h"

#include <CLI/CLI.hpp>

namespace ds4 {

Result<ReplyForm> FormFlags::read() const {
  ReplyForm form;
  if (!grammar.empty() || !grammarFile.empty()) {
    DS4_ASSIGN(form.grammar, grammarFile.empty() ? grammar : readTextFile(grammarFile));
  } else if (!schema.empty() || !schemaFile.empty()) {
    DS4_ASSIGN(std::string text, schemaFile.empty() ? schema : readTextFile(schemaFile));
    Result<Json> parsed = parseJson(text);
    if (!parsed)
      return fail("the default schema: {}", parsed.error().message);
    form.schema = std::move(*parsed);
  }
  return form;
}

void addFormFlags(CLI::App &app, FormFlags &flags) {
  std::initializer_list<CLI::Option *> options = {
      app.add_option("--grammar", flags.grammar, "A grammar in GBNF, for requests with no format"),
      app.add_option("--grammar-file", flags.grammarFile, "The same, from a file"),
      app.add_option("-j,--json-schema", flags.schema,
                     "A JSON Schema, for requests with no format"),
      app.add_option("--json-schema-file", flags.schemaFile, "The same, from a file"),
  };
  for (CLI::Option *option : options) {
    option->group("Replies");
    for (CLI::Option *other : options)
      if (other != option)
        option->excludes(other);
  }
}

Status checkDefaultForm(const Service &service) {
  ChatRequest request;
  request.schema = service.options.form.schema;
  request.grammar = service.options.form.grammar;
  if (auto built = constrainReply(request, {}, service.tokenizer, service.trie); !built)
    return fail("{}: {}", request.grammar ? "--grammar" : "--json-schema", built.error().message);
  return {};
}

} // namespace ds4
