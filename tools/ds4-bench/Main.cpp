// Parses the command line of ds4-bench.
#include "runtime/format/Step.h"
#include "tools/common/flags/LlamaFlags.h"
#include "tools/common/flags/Options.h"
#include "tools/ds4-bench/Report.h"

using namespace ds4;

int main(int argc, char **argv) {
  CLI::App app("Measures prefill and decode speed, as llama-bench does.", "ds4-bench");
  BenchOptions options;
  std::string output = "md";
  addModelFlags(app, options.model);
  addSamplingFlags(app, options.sampling);
  addList(app, "-p,--n-prompt", options.prompts, "Prompt lengths; 0 is none (default: 512)")
      ->check(atLeast(0));
  addList(app, "-n,--n-gen", options.generations, "Tokens to decode; 0 is none (default: 128)")
      ->check(atLeast(0));
  addList(app, "-d,--n-depth", options.depths, "Tokens in the context beforehand (default: 0)")
      ->check(atLeast(0));
  addList(app, "--step", options.steps,
          "Tokens in each decode step, as when drafts are verified (default: 1)")
      ->check(CLI::Range(1, kMaxUndoRows));
  app.add_option("--top-logprobs", options.alternatives,
                 "Compute each decoded token's log probability, and this many alternatives")
      ->check(CLI::Range(0, kMaxAlternatives));
  app.add_option("-r,--repetitions", options.repetitions, "Timed runs of each test (default: 5)")
      ->check(atLeast(1));
  app.add_option("-o,--output", output, "The form of the results (default: md)")
      ->check(CLI::IsMember({"md", "json"}));
  app.add_flag("--profile", options.profile, "Run each test once more, and time each kernel");
  app.footer(
      "Decode is greedy unless a sampling flag is given. With --parallel N it is summed over "
      "N sequences. One sequence with --step 1 drafts, if drafting is on.\n\n"
      "Example:\n  ds4-bench model.ds4bin -p 2048 -n 128 -d 0,16384 -r 3");

  auto body = [&]() -> Status {
    if (std::ranges::max(options.prompts) == 0 && std::ranges::max(options.generations) == 0)
      throw CLI::ValidationError("-p and -n are both 0, which leaves nothing to measure");
    DS4_ASSIGN(BenchResults results, runBenchmark(options));
    return printResult(output == "json" ? resultsAsJson(results) : resultsAsMarkdown(results));
  };
  return runTool(app, argc, argv, body, translateLlamaFlags);
}
