#include "tools/common/Options.h"
#include "tools/common/PlanReport.h"
#include "tools/common/Tool.h"
#include "tools/ds4-inspect/Inspect.h"

using namespace ds4;

int main(int argc, char **argv) {
  CLI::App app("Checks an artifact and shows what it holds. It runs none of its code.",
               "ds4-inspect");
  std::string path;
  bool json = false;
  std::optional<std::string> folder;
  app.add_option("artifact", path, "A .ds4bin")->required();
  app.add_flag("--json", json, "Print the plans as JSON");
  addOptional(app, "--extract", folder, "Write each code object to DIR/TARGET/NAME.co")
      ->type_name("DIR");

  return runTool(app, argc, argv, [&]() -> Status {
    DS4_ASSIGN(ArtifactFile artifact, readArtifact(path));
    DS4_TRY(checkEmbeddedFiles(artifact));
    if (folder)
      DS4_TRY(extractCode(artifact.program, *folder));
    return printResult(json ? describePlanAsJson(artifact.program) : describeArtifact(artifact));
  });
}
