#include "compiler/PassRunner.h"

#include "compiler/passes/Passes.h"

using namespace mlir;

namespace ds4 {

PassRunner::PassRunner(std::string subject)
    : subject(std::move(subject)), handler(&mlirContext, [this](Diagnostic &diagnostic) {
        if (firstDiagnostic.empty())
          firstDiagnostic = diagnostic.str();
      }) {
  DialectRegistry registry;
  registerDialects(registry);
  mlirContext.appendDialectRegistry(registry);
  mlirContext.loadAllAvailableDialects();
}

Status PassRunner::check(LogicalResult result) {
  if (failed(result))
    return fail("cannot compile '{}': {}", subject, std::exchange(firstDiagnostic, ""));
  return {};
}

Status PassRunner::run(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
  PassManager passes(&mlirContext);
  addPasses(passes);
  return check(passes.run(module));
}

} // namespace ds4
