#include "compiler/models/ModelBuilder.h"

#include "runtime/support/Size.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace ds4 {

static constexpr StringLiteral kHistory = "history";

static graph::CacheType historyType(Builder &builder) {
  return builder.getType<graph::CacheType>(1, 1, builder.getI32Type());
}

ModelBuilder::ModelBuilder(const ModelSource &source, ModuleOp module, CacheTypes cacheTypes)
    : model(source), cacheTypes(cacheTypes), symbols(module),
      builder(module.getLoc(), module.getContext()) {
  for (const fb::TensorT &tensor : source.tensors)
    tensors[tensor.name] = &tensor;
}

Status ModelBuilder::finish() {
  DS4_TRY(status);
  for (const fb::TensorT &tensor : model.tensors)
    if (!symbols.lookup<graph::WeightOp>(tensor.name))
      return fail(
          "'{}' has a tensor '{}' that the {} architecture as implemented here does not use; "
          "ignoring it would give wrong output, so use a standard export of the model",
          model.path.string(), tensor.name, model.architecture);
  return {};
}

std::string ModelBuilder::key(std::string_view name) const {
  return fmt::format("{}.{}", model.architecture, name);
}

Result<int64_t> ModelBuilder::dimension(std::string_view name,
                                        std::optional<int64_t> fallback) const {
  constexpr int64_t kLargest = 1 << 24;
  DS4_ASSIGN(int64_t value, fallback ? model.metadata.integer(key(name), *fallback)
                                     : model.metadata.integer(key(name)));
  if (value < 1 || value > kLargest)
    return fail("'{}' gives {} as {}, which is not from 1 to {}; the file is damaged",
                model.path.string(), key(name), value, kLargest);
  return value;
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

/// The first input is the step's rows.
Block &ModelBuilder::beginEntry(StringRef name, ArrayRef<Port> inputs) {
  builder.clearInsertionPoint();
  auto types = llvm::map_to_vector(inputs, [](const Port &port) { return port.type; });
  auto entry = func::FuncOp::create(builder, name, builder.getFunctionType(types, {}));
  symbols.insert(entry);
  for (auto [index, port] : llvm::enumerate(inputs))
    entry.setArgAttr(index, graph::kPortAttr, builder.getStringAttr(port.name));
  Block *body = entry.addEntryBlock();
  builder.setInsertionPointToStart(body);
  rows = body->getArgument(0);
  return *body;
}

func::FuncOp ModelBuilder::endEntry(StringRef port, Value result) {
  auto entry = func::ReturnOp::create(builder, result)->getParentOfType<func::FuncOp>();
  entry.setType(builder.getFunctionType(entry.getArgumentTypes(), result.getType()));
  entry.setResultAttr(0, graph::kPortAttr, builder.getStringAttr(port));
  return entry;
}

void ModelBuilder::forward(function_ref<Value()> body) {
  beginEntry("forward", {{"rows", builder.getType<graph::RowsType>()}});
  append(kHistory.str(), historyType(builder),
         graph::TokensOp::create(builder, graph::getRowTensor(1, builder.getI32Type()), rows));
  Value hidden = body();
  hiddenType = hidden.getType();
  endEntry("hidden", hidden)->setAttr(graph::kPrefillAttr, builder.getUnitAttr());
}

void ModelBuilder::head(function_ref<Value(Value)> body) {
  enterLayer(std::nullopt);
  Block &entry =
      beginEntry("head", {{"picks", builder.getType<graph::RowsType>()}, {"hidden", hiddenType}});
  Value logits = body(graph::PickOp::create(builder, entry.getArgument(1), rows));
  endEntry("logits", logits);
  buildSampler(logits.getType());
}

void ModelBuilder::buildSampler(Type logitsType) {
  Block &entry = beginEntry("sample", {{"picks", builder.getType<graph::RowsType>()},
                                       {"logits", logitsType},
                                       {"sampling", builder.getType<graph::SamplingType>()}});
  Value logits = entry.getArgument(1), sampling = entry.getArgument(2);
  Value history = state(kHistory.str(), historyType(builder));
  auto penalized = graph::PenalizeOp::create(
      builder, logitsType, floats(divideUp(graph::widthOf(logits), graph::kPeakSpan)), logits,
      history, sampling, rows);
  endEntry("tokens",
           graph::DrawOp::create(builder, graph::getRowTensor(1, builder.getI32Type()),
                                 penalized.getResult(), penalized.getPeaks(), sampling, rows));
}

//===----------------------------------------------------------------------===//
// Globals
//===----------------------------------------------------------------------===//

/// Declares `name` before the functions, unless it is there already, and returns its value.
template <class Op, class Definition>
static Value getGlobal(ImplicitLocOpBuilder &builder, SymbolTable &symbols, StringRef name,
                       Type type, Definition definition) {
  if (!symbols.lookup(name)) {
    OpBuilder detached(builder.getContext());
    symbols.insert(Op::create(detached, builder.getLoc(), name, definition),
                   Block::iterator(symbols.lookup("forward")));
  }
  return graph::GetOp::create(builder, type, name);
}

void ModelBuilder::enterLayer(std::optional<int64_t> layer) {
  prefix = layer ? fmt::format("blk.{}.", *layer) : "";
}

std::string ModelBuilder::tensorName(std::string_view name, std::string_view suffix) const {
  return fmt::format("{}{}.{}", prefix, name, suffix);
}

bool ModelBuilder::has(std::string_view name) const { return tensors.contains(tensorName(name)); }

const fb::TensorT *ModelBuilder::findTensor(const std::string &name) {
  const fb::TensorT *tensor = tensors.lookup(name);
  if (!tensor && status)
    status = fail("'{}' has no tensor '{}', which a {} model needs; download or convert it again",
                  model.path.string(), name, model.architecture);
  return tensor;
}

int64_t ModelBuilder::rowsOf(std::string_view name) {
  const fb::TensorT *tensor = findTensor(tensorName(name));
  return tensor ? static_cast<int64_t>(tensor->rows) : 1;
}

Value ModelBuilder::weight(const std::string &name, ArrayRef<int64_t> shape) {
  const fb::TensorT *tensor = findTensor(name);
  const WeightType *stored = tensor ? findWeightType(tensor->type) : findWeightType("F32");
  uint64_t height = shape.size() == 2 ? shape.front() : 1, width = shape.back();
  if (tensor && status && (tensor->rows != height || tensor->columns != width))
    status = fail("in '{}', tensor '{}' has {} rows of {}, but the metadata calls for {} of {}; "
                  "download or convert it again",
                  model.path.string(), name, tensor->rows, tensor->columns, height, width);
  if (status && shape.size() == 1 && stored->isQuantized())
    status = fail("in '{}', the vector '{}' is {}, but vectors must be F32, F16 or BF16; quantize "
                  "the model again",
                  model.path.string(), name, stored->name);
  auto type = RankedTensorType::get(shape, builder.getF32Type(),
                                    builder.getAttr<graph::EncodingAttr>(StringRef(stored->name)));
  return getGlobal<graph::WeightOp>(builder, symbols, name, type, type);
}

Value ModelBuilder::state(const std::string &name, graph::CacheType type) {
  return getGlobal<graph::StateOp>(builder, symbols, name, type, type);
}

Value ModelBuilder::append(const std::string &name, graph::CacheType type, Value x) {
  Value cache = graph::AppendOp::create(builder, x, state(name, type), rows);
  graph::PutOp::create(builder, name, cache);
  return cache;
}

//===----------------------------------------------------------------------===//
// Mathematics
//===----------------------------------------------------------------------===//

RankedTensorType ModelBuilder::floats(int64_t width) {
  return graph::getRowTensor(width, builder.getF32Type());
}

Value ModelBuilder::lookup(std::string_view name, int64_t width) {
  return graph::LookupOp::create(builder, floats(width),
                                 weight(tensorName(name), {rowsOf(name), width}), rows);
}

Value ModelBuilder::linear(Value x, std::string_view name, int64_t outputs) {
  Value matrix = weight(tensorName(name), {outputs, graph::widthOf(x)});
  Value y = graph::MatmulOp::create(builder, floats(outputs), x, matrix);
  std::string bias = tensorName(name, "bias");
  if (!tensors.contains(bias))
    return y;
  return add(y, graph::RemapOp::create(builder, y.getType(), weight(bias, {outputs}),
                                       builder.getDimIdentityMap()));
}

Value ModelBuilder::rmsNorm(Value x, std::string_view name, int64_t span, double eps) {
  return graph::RmsNormOp::create(builder, x, weight(tensorName(name), {span}),
                                  builder.getF32FloatAttr(static_cast<float>(eps)));
}

Value ModelBuilder::add(Value a, Value b) { return arith::AddFOp::create(builder, a, b); }
Value ModelBuilder::mul(Value a, Value b) { return arith::MulFOp::create(builder, a, b); }
Value ModelBuilder::silu(Value x) { return graph::SiluOp::create(builder, x); }

Angles ModelBuilder::angles(ArrayRef<double> frequencies, std::string_view divisors,
                            double magnitude, graph::Pairing pairing) {
  auto count = static_cast<int64_t>(frequencies.size());
  auto type = RankedTensorType::get({count}, builder.getF64Type());
  Value table = getGlobal<graph::TableOp>(builder, symbols, prefix + "rope_frequencies", type,
                                          DenseElementsAttr::get(type, frequencies));
  Value phase =
      graph::PhaseOp::create(builder, floats(count), rows, table,
                             has(divisors) ? weight(tensorName(divisors), {count}) : nullptr);
  auto scaled = [&](Value x) {
    if (magnitude == 1)
      return x;
    return mul(x, graph::SplatOp::create(builder, x.getType(),
                                         builder.getF32FloatAttr(static_cast<float>(magnitude))));
  };
  return {scaled(math::CosOp::create(builder, phase)), scaled(math::SinOp::create(builder, phase)),
          pairing};
}

Value ModelBuilder::rope(Value x, const Angles &angles) {
  return graph::RopeOp::create(builder, x, angles.cos, angles.sin, angles.pairing);
}

Value ModelBuilder::attention(Value q, Value k, Value v, int64_t headSize, double scale) {
  auto cacheOf = [&](Type element) {
    return builder.getType<graph::CacheType>(graph::widthOf(k) / headSize, headSize, element);
  };
  Value keys = append(prefix + "keys", cacheOf(cacheTypes.keys), k);
  Value values = append(prefix + "values", cacheOf(cacheTypes.values), v);
  return graph::AttentionOp::create(builder, q, keys, values, rows,
                                    builder.getF32FloatAttr(static_cast<float>(scale)));
}

} // namespace ds4
