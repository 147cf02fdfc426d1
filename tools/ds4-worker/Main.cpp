#include "runtime/device/CpuDevice.h"
#include "runtime/hosts/HostReport.h"
#include "runtime/support/Machine.h"
#include "tools/common/Options.h"
#include "tools/common/Tool.h"
#include "tools/ds4-worker/Worker.h"

#include <thread>

using namespace ds4;

int main(int argc, char **argv) {
  CLI::App app("Runs one host's part of a model. ds4-run, ds4-bench and ds4-server start it "
               "through mpirun.",
               "ds4-worker");
  bool describes = false;
  std::string front;
  double timeoutSeconds = 10;
  app.add_flag("--describe", describes, "Print this host's versions, devices and budgets");
  app.add_option("--front", front, "The socket of the process that rank 0 serves");
  app.add_option("--timeout", timeoutSeconds, "Seconds of silence after which a rank is lost")
      ->check(CLI::PositiveNumber);
  app.footer("Example:\n  ds4-worker --describe");

  return runTool(app, argc, argv, [&]() -> Status {
    if (describes)
      return printResult(formatHostReport({DS4_VERSION, mpiVersion(), listDevices()}));
    if (front.empty())
      throw CLI::ValidationError("ds4-run, ds4-bench and ds4-server start this program themselves");
    DS4_TRY(ensureStackSize(kKernelStackBytes));
    DS4_ASSIGN(auto post, PostOffice::open(front, timeoutSeconds));
    std::thread([&] { Worker(*post).run(); }).detach();
    post->runUntilTheJobEnds();
  });
}
