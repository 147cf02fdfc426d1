#include "compiler/passes/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  ds4::registerDialects(registry);
  ds4::registerPassesAndPipelines();
  mlir::registerCanonicalizer();
  mlir::registerCSE();
  mlir::registerSymbolDCE();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Reads, transforms and prints ds4's IR\n", registry));
}
