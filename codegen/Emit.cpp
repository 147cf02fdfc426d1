#include "codegen/Emit.h"

#include "codegen/KernelWriter.h"

using namespace mlir;

namespace ds4::codegen {

static LogicalResult emitBody(KernelWriter &writer) {
  for (Operation &op : *writer.kernel.getBody()) {
    if (isa<graph::MatmulOp>(op))
      return emitProduct(writer);
    if (op.hasTrait<graph::Anchor>())
      return emitAnchor(writer, &op);
  }
  return emitMap(writer);
}

FailureOr<KernelSource> emitKernel(plan::KernelOp kernel) {
  FailureOr<Site> site = getSite(kernel);
  if (failed(site))
    return failure();
  KernelWriter writer(kernel, *site);
  if (failed(emitBody(writer)))
    return failure();
  return writer.finish();
}

} // namespace ds4::codegen
