#include "dialects/graph/GraphDialect.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/graph/GraphDialect.cpp.inc"
#include "dialects/graph/GraphEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/graph/GraphAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/graph/GraphTypes.cpp.inc"

namespace ds4::graph {

using EmitError = function_ref<InFlightDiagnostic()>;

void GraphDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/graph/GraphAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/graph/GraphTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/GraphOps.cpp.inc"
      >();
}

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto bound = dyn_cast<IntegerAttr>(value);
  if ((name == kOptionsAttr && isa<OptionsAttr>(value)) ||
      (name == kPrefillAttr && isa<UnitAttr>(value)) ||
      (name == kEntryAttr && isa<StringAttr>(value)) ||
      (name == kRowsAttr && bound && bound.getInt() > 0))
    return success();
  return op->emitError() << "'" << name << "' cannot be " << value;
}

static LogicalResult verifyPort(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == kPortAttr && isa<StringAttr>(attribute.getValue()))
    return success();
  return op->emitError() << "'" << attribute.getName().getValue() << "' cannot be "
                         << attribute.getValue();
}

LogicalResult GraphDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                                     NamedAttribute attribute) {
  return verifyPort(op, attribute);
}

LogicalResult GraphDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                                        NamedAttribute attribute) {
  return verifyPort(op, attribute);
}

LogicalResult EncodingAttr::verify(EmitError emitError, StringRef format) {
  if (!findWeightType(format))
    return emitError() << "unknown weight type '" << format << "'";
  return success();
}

const WeightType &EncodingAttr::getWeightType() const { return *findWeightType(getFormat()); }

LogicalResult PackedAttr::verify(EmitError emitError, Type storage) {
  if (!storage.isInteger(8) && !storage.isF16() && !storage.isF32())
    return emitError() << "values are packed as i8, f16 or f32, not " << storage;
  return success();
}

LogicalResult OptionsAttr::verify(EmitError emitError, int64_t positions, int64_t sequences,
                                  int64_t chunk, bool /*exact*/) {
  if (positions < 1 || sequences < 1 || chunk < 1)
    return emitError() << "positions, sequences and chunk must be positive";
  return success();
}

LogicalResult SplitsAttr::verify(EmitError emitError, int64_t most, int64_t granule) {
  if (most < 1 || granule < 1)
    return emitError() << "most and granule must be positive";
  return success();
}

LogicalResult CacheType::verify(EmitError emitError, int64_t heads, int64_t headSize,
                                Type elementType) {
  if (heads < 1 || headSize < 1)
    return emitError() << "a cache needs at least one head of one value";
  if (!elementType.isF16() && !elementType.isF32() && !elementType.isInteger(32))
    return emitError() << "a cache holds f16, f32 or i32, not " << elementType;
  return success();
}

/// `type` if it is `tensor<?xN>`, whatever its elements and encoding.
static RankedTensorType asRows(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  bool matches = tensor && tensor.getRank() == 2 && tensor.isDynamicDim(0) &&
                 !tensor.isDynamicDim(1) && tensor.getDimSize(1) > 0;
  return matches ? tensor : nullptr;
}

bool isRowTensor(Type type) {
  RankedTensorType rows = asRows(type);
  return rows && !rows.getEncoding() &&
         (rows.getElementType().isF32() || rows.getElementType().isInteger(32));
}

bool isFloatRows(Type type) { return isRowTensor(type) && asRows(type).getElementType().isF32(); }

bool isPackedRows(Type type) {
  RankedTensorType rows = asRows(type);
  return rows && rows.getElementType().isF32() && isa_and_present<PackedAttr>(rows.getEncoding());
}

bool isWeight(Type type, int64_t rank) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() != rank || !tensor.hasStaticShape() ||
      tensor.getNumElements() == 0 || !tensor.getElementType().isF32())
    return false;
  auto encoding = dyn_cast_if_present<EncodingAttr>(tensor.getEncoding());
  return encoding && tensor.getShape().back() % encoding.getWeightType().blockWeights == 0;
}

RankedTensorType getRowTensor(int64_t width, Type element, Attribute encoding) {
  return RankedTensorType::get({ShapedType::kDynamic, width}, element, encoding);
}

int64_t widthOf(Value tensor) { return cast<RankedTensorType>(tensor.getType()).getShape().back(); }

const WeightType &weightTypeOf(Value weight) {
  return cast<EncodingAttr>(cast<RankedTensorType>(weight.getType()).getEncoding()).getWeightType();
}

Type storageOf(Type packed) {
  return cast<PackedAttr>(cast<RankedTensorType>(packed).getEncoding()).getStorage();
}

bool isLight(Operation *op) {
  return op->hasTrait<Light>() || (op->hasTrait<OpTrait::Elementwise>() &&
                                   llvm::all_of(op->getOperandTypes(), isFloatRows) &&
                                   llvm::all_of(op->getResultTypes(), isFloatRows));
}

bool isFree(Operation *op) { return op->hasTrait<Gather>() && !op->hasTrait<Costly>(); }

template <class Attr>
static Attr findAround(Operation *op, StringRef name) {
  for (; op; op = op->getParentOp())
    if (auto found = op->getAttrOfType<Attr>(name))
      return found;
  return nullptr;
}

FailureOr<OptionsAttr> getOptions(Operation *op) {
  if (auto options = findAround<OptionsAttr>(op, kOptionsAttr))
    return options;
  return op->emitError() << "the module needs a '" << kOptionsAttr << "' attribute";
}

FailureOr<int64_t> getRowBound(Operation *op) {
  if (auto bound = findAround<IntegerAttr>(op, kRowsAttr))
    return bound.getInt();
  return op->emitError() << "the rows have no bound; run --ds4-specialize-entries first";
}

} // namespace ds4::graph
