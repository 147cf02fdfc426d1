#include "codegen/KernelWriter.h"

#include "codegen/Layout.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace ds4::codegen {

static std::string_view scalarType(Type type) {
  return type.isF16() ? "f16" : type.isF32() ? "float" : type.isF64() ? "double" : "i32";
}

std::string packedRowType(Type packed) {
  Type storage = graph::storageOf(packed);
  std::string_view kind = storage.isF32() ? "Float" : storage.isF16() ? "Half" : "Byte";
  return fmt::format("{}Row<{}>", kind, cast<RankedTensorType>(packed).getDimSize(1));
}

std::string splitsType(graph::SplitsAttr splits, int64_t headSize) {
  return fmt::format("Splits<{}, {}, {}>", splits.getMost(), splits.getGranule(), headSize);
}

std::string floatLiteral(APFloat value) {
  if (value.isNaN())
    return "(kInfinity - kInfinity)";
  if (value.isInfinity())
    return value.isNegative() ? "(-kInfinity)" : "kInfinity";
  std::string digits = fmt::format("{}", value.convertToFloat());
  digits += digits.find_first_of(".e") == std::string::npos ? ".0f" : "f";
  return value.isNegative() ? "(" + digits + ")" : digits;
}

namespace {
/// A pointer, and the type from kernels/Views.h that wraps it, if any.
struct View {
  std::string pointee;
  std::string wrapper;
};
} // namespace

static View viewOf(Value value, int64_t rows, bool written) {
  Type type = value.getType();
  if (isa<graph::RowsType>(type))
    return {"const RowTable", fmt::format("StepRows<{}>", rows)};
  if (isa<graph::SamplingType>(type))
    return {"const Sampling"};
  if (auto cache = dyn_cast<graph::CacheType>(type)) {
    std::string element(scalarType(cache.getElementType()));
    return {element,
            fmt::format("Cache<{}, {}, {}>", element, cache.getHeads(), cache.getHeadSize())};
  }
  if (graph::isWeight(type, 2))
    return {"const u8",
            fmt::format("Weights<{}, {}>", graph::weightTypeOf(value).name, graph::widthOf(value))};
  std::string constness = written ? "" : "const ";
  if (graph::isPackedRows(type))
    return {constness + packedRowType(type)};
  auto tensor = cast<RankedTensorType>(type);
  std::string element(scalarType(tensor.getElementType()));
  if (tensor.getRank() == 1)
    return {"const " + element, fmt::format("Vector<{}>", element)};
  return {constness + element,
          fmt::format("Matrix<{}{}, {}>", constness, element, graph::widthOf(value))};
}

KernelWriter::KernelWriter(plan::KernelOp kernel, const Site &site) : kernel(kernel), site(site) {
  source.name = kernel.getSymName();
  source.headers = {"Math.h", "Views.h"};
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    unsigned number = argument.getArgNumber();
    addParameter(argument, number == 0 ? "rows" : fmt::format("in{}", number), false);
  }
  for (auto [number, output] : llvm::enumerate(kernel.getOutputs()))
    addParameter(output, fmt::format("out{}", number), true);
  if (source.takesPositions)
    parameters.emplace_back("i64 positions");
}

void KernelWriter::addParameter(Value value, std::string name, bool written) {
  View view = viewOf(value, site.rows, written);
  // The planner never lets a launch's outputs overlap its inputs.
  parameters.push_back(fmt::format("{} *__restrict__ {}", view.pointee, name));
  bool isCache = isa<graph::CacheType>(value.getType());
  source.takesPositions |= isCache;
  if (view.wrapper.empty()) {
    members += fmt::format("  {} *{};\n", view.pointee, name);
    initializers.push_back(name);
  } else {
    members += fmt::format("  {} {};\n", view.wrapper, name);
    initializers.push_back(fmt::format("{{{}{}}}", name, isCache ? ", positions" : ""));
  }
  if (graph::isWeight(value.getType(), 2)) {
    include("Weights.h");
    include(formatHeader(graph::weightTypeOf(value).name));
  }
  if (graph::isPackedRows(value.getType()))
    members += fmt::format("  static_assert(sizeof({}) == {});\n", packedRowType(value.getType()),
                           rowBytes(cast<RankedTensorType>(value.getType())));
  names[value] = std::move(name);
}

void KernelWriter::includeForDevice(StringRef header) {
  include(fmt::format("{}/{}", site.isCpu() ? "cpu" : "gpu", header.str()));
}

std::string KernelWriter::addStruct(StringRef name, const std::string &text) {
  structs += fmt::format("struct {} : Arguments {{\n", name.str());
  for (StringRef line : llvm::split(text, '\n'))
    if (!line.empty())
      structs += fmt::format("  {}\n", line.str());
  structs += "};\n\n";
  return name.str() + "{arguments}";
}

void KernelWriter::addBranch(int64_t blocks, const std::string &statement) {
  body += fmt::format("  if (u32 block = index - {}; block < {})\n    return {};\n", source.blocks,
                      blocks, statement);
  source.blocks += blocks;
}

KernelSource KernelWriter::finish() {
  std::string list = fmt::format("{}", fmt::join(parameters, ",\n    "));
  std::string head =
      site.isCpu() ? fmt::format("static void run(u32 index,\n    {}) {{\n", list)
                   : fmt::format("DS4_KERNEL({}) {}(\n    {}) {{\n  u32 index = blockIndex();\n",
                                 source.threads, source.name, list);
  source.text =
      fmt::format("namespace ds4::{} {{\n\nstruct Arguments {{\n{}}};\n\n{}{}"
                  "  Arguments arguments = {{{}}};\n{}}}\n\n",
                  source.name, members, structs, head, fmt::join(initializers, ", "), body);
  if (site.isCpu())
    source.text += fmt::format("extern \"C\" void {}(const u64 *arguments, int block) {{\n"
                               "  callKernel(run, arguments, block);\n}}\n\n",
                               source.name);
  source.text += fmt::format("}} // namespace ds4::{}\n", source.name);
  return std::move(source);
}

} // namespace ds4::codegen
