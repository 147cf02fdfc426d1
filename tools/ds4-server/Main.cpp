// ds4-server serves models over HTTP. Flags.cpp defines its flags, and Serve.cpp starts it.
#include "runtime/server/gateway/ModelProcess.h"
#include "tools/common/flags/LlamaFlags.h"
#include "tools/common/flags/Options.h"
#include "tools/ds4-server/Flags.h"
#include "tools/ds4-server/ServeForGateway.h"

using namespace ds4;

int main(int argc, char **argv) {
  CLI::App app("Serves models through OpenAI's and Anthropic's APIs. It takes llama-server's "
               "flags and LLAMA_ARG_* variables too.",
               "ds4-server");
  if (argc == 2 && argv[1] == kModelProcessFlag)
    return runTool(app, 1, argv, serveForGateway);
  ServeOptions options;
  options.arguments.assign(argv + std::min(argc, 1), argv + argc);
  addServerFlags(app, options);
  app.footer("Examples:\n"
             "  ds4-server -m model.ds4bin\n"
             "  ds4-server -m model.gguf --ctx 100000 --kv-disk-dir ~/.cache/ds4/kv\n"
             "  ds4-server -m model.gguf --parallel 4 --host 0.0.0.0 --api-key-file keys.txt\n"
             "  ds4-server --models-dir models --sleep-idle-seconds 600");
  return runTool(app, argc, argv, [&] { return serve(options); }, translateLlamaFlagsAndVariables);
}
