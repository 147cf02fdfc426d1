#include "codegen/schedule/KernelTemplate.h"

using namespace mlir;

namespace ds4::codegen {

bool KernelTemplate::canCompute(OpOperand &operand) const {
  return operand.getOwner()->hasTrait<graph::Streaming>() &&
         graph::isRowTensor(operand.get().getType()) &&
         llvm::none_of(producersOf(operand.get()), llvm::IsaPred<graph::SumOp>);
}

std::string tileElement(const Site &site) { return site.isExact() ? "float" : "f16"; }

int64_t sharedMatrixBytes(int64_t rows, int64_t columns, int64_t elementBytes) {
  return rows * (columns * elementBytes + kLdsRowPaddingBytes);
}

int64_t tileBytes(const Site &site, int64_t rows, int64_t columns) {
  return sharedMatrixBytes(rows, columns, site.isExact() ? 4 : 2);
}

Status checkPowerOfTwo(std::string_view parameter, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most || !llvm::isPowerOf2_64(value))
    return fail("'{}' is {}, but must be a power of two from {} to {}", parameter, value, least,
                most);
  return {};
}

Status checkEqual(std::string_view parameter, int64_t value, int64_t wanted,
                  std::string_view reason) {
  if (value != wanted)
    return fail("'{}' is {}, but must be {}: {}", parameter, value, wanted, reason);
  return {};
}

} // namespace ds4::codegen
