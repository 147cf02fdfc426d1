#ifndef DS4_PASSES_TD
#define DS4_PASSES_TD

include "mlir/Pass/PassBase.td"

def Decompose : Pass<"ds4-decompose", "::mlir::func::FuncOp"> {
  let summary = "Rewrite norms, rope and activations as light ops";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
}

def SinkRemaps : Pass<"ds4-sink-remaps", "::mlir::func::FuncOp"> {
  let summary = "Compute a remap of a few element-wise ops from remaps of their operands";
  let description = [{
    A remap reads memory, so its input would otherwise need a launch of its own. It fires only where
    those ops read nothing but remaps, splats and products that are not the last one they wait for, and
    not for a slice of a value that is stored anyway.
  }];
}

def AssignDevices : Pass<"ds4-assign-devices", "::mlir::ModuleOp"> {
  let summary = "Mark each op with the device that runs it";
  let description = [{
    The mark is the attribute `plan.on`. Without `devices`, the pass searches for the fastest
    assignment whose weights and states fit; `ds4-compile` also leaves room for scratch memory.
  }];
  let options = [ListOption<"devices", "devices", "unsigned",
                            "The index of each part's device; see placement/Workload.h">];
  let dependentDialects = ["::ds4::plan::PlanDialect"];
}

def MirrorStates : Pass<"ds4-mirror-states", "::mlir::ModuleOp"> {
  let summary = "Give a device that reads another's cache a copy, to which it appends the same rows";
}

def StreamWeights : Pass<"ds4-stream-weights", "::mlir::ModuleOp"> {
  let summary = "Let a GPU do the CPU's products for long chunks, on weights that it fetches";
  let description = [{
    It adds an entry for whole chunks, and one for those that are too short to repay the copies.
  }];
  let dependentDialects = ["::ds4::plan::PlanDialect"];
}

def MoveProducers : Pass<"ds4-move-producers", "::mlir::func::FuncOp"> {
  let summary = "Send fewer bytes between devices, by slicing before a copy and recomputing after it";
}

def Place : Pass<"ds4-place", "::mlir::ModuleOp"> {
  let summary = "Put each function's work into stages, which receive what other devices compute";
  let description = [{
    A result ends on the device that reads its port. Devices that get no work are dropped.
  }];
  let dependentDialects = ["::ds4::plan::PlanDialect"];
}

def BoundInputs : Pass<"ds4-bound-inputs", "::mlir::func::FuncOp"> {
  let summary = "Pack a stage's smallest inputs into one, until it has no more than `maxInputs`";
}

def SpecializeEntries : Pass<"ds4-specialize-entries", "::mlir::ModuleOp"> {
  let summary = "Copy each function for one row, for eight, and for a prefill chunk";
}

def SplitAttention : Pass<"ds4-split-attention", "::mlir::func::FuncOp"> {
  let summary = "Divide attention over positions where the rows are too few to fill the device";
}

def DeferAppends : Pass<"ds4-defer-appends", "::mlir::func::FuncOp"> {
  let summary = "Store a chunk's recent rows only after they are read";
  let description = [{
    The reader takes the chunk's own rows from their tensor, so the state needs no room for them.
  }];
}

def SortChoices : Pass<"ds4-sort-choices", "::mlir::func::FuncOp"> {
  let summary = "Group a chunk's rows by expert, once for all the products that share a route";
}

def CutProducts : Pass<"ds4-cut-products", "::mlir::func::FuncOp"> {
  let summary = "Share a decode product of few outputs and many inputs among several blocks";
  let description = [{
    Its readers add up the pieces, so it fires only where they are all remaps, which need no launch.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def PackOperands : Pass<"ds4-pack-operands", "::mlir::func::FuncOp"> {
  let summary = "Pack each product's input, once for all the products that can share it";
}

def FuseProducts : Pass<"ds4-fuse-products", "::mlir::func::FuncOp"> {
  let summary = "Form one dispatch from the products of one input, and grow their epilogues";
  let description = [{
    An epilogue sees a pair of sums: two columns of one product, or one column of two. It takes in a
    consumer whose other operands are ready before the dispatch, but not a last one whose inputs are
    stored anyway.
  }];
}

def FuseMaps : Pass<"ds4-fuse-maps", "::mlir::func::FuncOp"> {
  let summary = "Put every remaining op into a dispatch, with the producers that only it uses";
}

def FusePrologues : Pass<"ds4-fuse-prologues", "::mlir::func::FuncOp"> {
  let summary = "Move the map that packs a product's input into the product, where it fits in LDS";
}

def RepeatMaps : Pass<"ds4-repeat-maps", "::mlir::func::FuncOp"> {
  let summary = "Compute a map again in the prologue of a product that would otherwise wait for it";
}

def FuseHeads : Pass<"ds4-fuse-heads", "::mlir::func::FuncOp"> {
  let summary = "Move the maps that give one row's attention its query, key and value into it";
}

def MergeLaunches : Pass<"ds4-merge-launches", "::mlir::func::FuncOp"> {
  let summary = "Run one row's maps, products and small anchors in the first launch that they can join";
}

def MergeMaps : Pass<"ds4-merge-maps", "::mlir::func::FuncOp"> {
  let summary = "Run a map in one launch with the map before it, if neither waits for the other";
}

def OutlineKernels : Pass<"ds4-outline-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn dispatches into calls, with one kernel for all that are alike";
}

def Bufferize : Pass<"ds4-bufferize", "::mlir::ModuleOp"> {
  let summary = "Turn calls on tensors into launches on buffers of known size";
}

def PlanBuffers : Pass<"ds4-plan-buffers", "::mlir::ModuleOp"> {
  let summary = "Give each buffer an offset, reusing scratch memory once it is dead";
}

def VerifyPlan : Pass<"ds4-verify-plan", "::mlir::ModuleOp"> {
  let summary = "Prove that live buffers never overlap, and that budgets and bounds on inputs hold";
  let description = [{ It shares no code with the planner: it replays each entry's launches and copies. }];
}

#endif // DS4_PASSES_TD
