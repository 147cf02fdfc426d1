// Implements --ds4-specialize-entries, which copies each function for each bound on the rows.

#include "compiler/passes/Passes.h"

#include "runtime/format/Step.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_SPECIALIZEENTRIES
#include "compiler/passes/Passes.h.inc"

namespace {
struct SpecializeEntriesPass : impl::SpecializeEntriesBase<SpecializeEntriesPass> {
  void runOnOperation() override {
    FailureOr<graph::OptionsAttr> options = graph::getOptions(getOperation());
    if (failed(options))
      return signalPassFailure();
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function.isExternal()) {
        function.emitOpError("is an entry point, and needs a body");
        return signalPassFailure();
      }
      if (function->hasAttr(graph::kRowsAttr))
        continue;
      bool takesChunks = function->removeAttr(graph::kPrefillAttr) != nullptr;
      OpBuilder builder(function);
      auto addEntry = [&](int64_t rows) {
        auto entry = cast<func::FuncOp>(builder.clone(*function));
        entry.setSymName((function.getSymName() + "_" + Twine(rows)).str());
        entry->setAttr(graph::kEntryAttr, function.getSymNameAttr());
        entry->setAttr(graph::kRowsAttr, builder.getI64IntegerAttr(rows));
        return entry;
      };
      bool hasOneBound = function->removeAttr(graph::kOneBoundAttr) != nullptr;
      if (!hasOneBound)
        addEntry(1);
      // A kernel computes as many rows as its bound, used or not, so short drafts get an entry with
      // a smaller bound.
      if (options->getDrafts() && !hasOneBound)
        addEntry((kMaxDraftTokens + 1) / 2);
      // `forward` takes all the rows of a step. The other functions take only the picks, which are
      // the rows whose logits are wanted.
      addEntry(function.getSymName() == "forward" ? kMaxDecodeRows : kMaxPickedRows);
      if (takesChunks && options->getChunk() > kMaxDecodeRows)
        addEntry(options->getChunk())->setAttr(graph::kPrefillAttr, builder.getUnitAttr());
      function.erase();
    }
  }
};
} // namespace
} // namespace ds4
