#include "codegen/Layout.h"

#include "runtime/format/Step.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4::codegen {

static int64_t elementBytes(Type type) { return type.getIntOrFloatBitWidth() / 8; }

int64_t rowBytes(RankedTensorType type) {
  int64_t width = type.getDimSize(1);
  if (!graph::isPackedRows(type))
    return width * elementBytes(type.getElementType());
  // ByteRow, HalfRow and FloatRow of kernels/Packed.h; each kernel asserts that they agree.
  Type storage = graph::storageOf(type);
  if (storage.isInteger(8))
    return width / 32 * 48;
  return roundUp(width, 64) * elementBytes(storage) + (storage.isF16() ? 128 : 0);
}

int64_t byteSize(Type type, int64_t rows, graph::OptionsAttr options) {
  if (isa<graph::RowsType>(type))
    return int64_t{sizeof(RowTable)} + rows * int64_t{sizeof(Row)};
  if (isa<graph::SamplingType>(type))
    return options.getSequences() * int64_t{sizeof(Sampling)};
  if (auto cache = dyn_cast<graph::CacheType>(type))
    return options.getSequences() * options.getPositions() * cache.getHeads() *
           cache.getHeadSize() * elementBytes(cache.getElementType());

  auto tensor = cast<RankedTensorType>(type);
  if (graph::isWeight(type, 2)) {
    const WeightType &stored = cast<graph::EncodingAttr>(tensor.getEncoding()).getWeightType();
    return static_cast<int64_t>(
        PanelLayout(stored, tensor.getDimSize(0), tensor.getDimSize(1)).bytes());
  }
  if (tensor.hasStaticShape())
    return tensor.getNumElements() * elementBytes(tensor.getElementType());
  return rows * rowBytes(tensor);
}

} // namespace ds4::codegen
