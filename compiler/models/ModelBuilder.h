// What a model family's builder writes with: the graph dialect, under the GGUF tensor names.
#pragma once

#include "compiler/import/ModelSource.h"
#include "dialects/graph/GraphDialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"

namespace ds4 {

struct CacheTypes {
  mlir::Type keys;
  mlir::Type values;
};

/// The cosine and sine of each row's rope angles.
struct Angles {
  mlir::Value cos;
  mlir::Value sin;
  graph::Pairing pairing;
};

/// A tensor that is missing or has the wrong shape does not stop the builder: it keeps the first
/// error for `finish`, so that a model's code is mathematics alone.
class ModelBuilder {
public:
  using Value = mlir::Value;

  ModelBuilder(const ModelSource &source, mlir::ModuleOp module, CacheTypes cacheTypes);

  const ModelSource &source() const { return model; }
  bool failed() const { return !status; }

  /// Fails with the first error, or if the file has a tensor that nothing used.
  Status finish();

  /// The full name of one of the architecture's metadata keys.
  std::string key(std::string_view name) const;
  /// A positive integer of the metadata, small enough that products of two cannot overflow.
  Result<int64_t> dimension(std::string_view name, std::optional<int64_t> fallback = {}) const;

  /// Builds `forward`, which records the step's tokens and returns what `body` does.
  void forward(llvm::function_ref<Value()> body);
  /// Builds `head`, whose `body` turns the picked rows of `forward`'s result into logits, and
  /// `sample`.
  void head(llvm::function_ref<Value(Value hidden)> body);

  /// Names from here on are those of a layer, or with no layer those of the whole model.
  void enterLayer(std::optional<int64_t> layer);
  bool has(std::string_view name) const;
  /// The rows of a matrix.
  int64_t rowsOf(std::string_view name);

  Value lookup(std::string_view name, int64_t width);
  /// Adds the bias, if the file has one.
  Value linear(Value x, std::string_view name, int64_t outputs);
  Value rmsNorm(Value x, std::string_view name, int64_t span, double eps);
  Value add(Value a, Value b);
  Value mul(Value a, Value b);
  Value silu(Value x);

  /// `divisors` names an optional weight. The cosine and sine are multiplied by `magnitude`.
  Angles angles(llvm::ArrayRef<double> frequencies, std::string_view divisors, double magnitude,
                graph::Pairing pairing);
  Value rope(Value x, const Angles &angles);

  /// Appends `k` and `v` to this layer's caches, then attends over them.
  Value attention(Value q, Value k, Value v, int64_t headSize, double scale);

private:
  struct Port {
    llvm::StringRef name;
    mlir::Type type;
  };

  mlir::Block &beginEntry(llvm::StringRef name, llvm::ArrayRef<Port> inputs);
  mlir::func::FuncOp endEntry(llvm::StringRef port, Value result);
  void buildSampler(mlir::Type logits);

  std::string tensorName(std::string_view name, std::string_view suffix = "weight") const;
  const fb::TensorT *findTensor(const std::string &name);
  Value weight(const std::string &name, llvm::ArrayRef<int64_t> shape);
  Value state(const std::string &name, graph::CacheType type);
  Value append(const std::string &name, graph::CacheType type, Value x);
  mlir::RankedTensorType floats(int64_t width);

  const ModelSource &model;
  CacheTypes cacheTypes;
  mlir::SymbolTable symbols;
  mlir::ImplicitLocOpBuilder builder;
  llvm::StringMap<const fb::TensorT *> tensors;
  std::string prefix;
  Value rows;
  mlir::Type hiddenType;
  Status status;
};

} // namespace ds4
