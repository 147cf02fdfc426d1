// The plan dialect's attributes, types and ops.

#ifndef DS4_PLAN_OPS_TD
#define DS4_PLAN_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::ds4::plan";
  let summary = "Where work runs, what runs together, and where values are stored";
  let description = [{
    Placement puts an entry's work into stages, which receive what they need from other devices.
    Fusion groups a stage's ops into dispatches, which become calls of kernels. Bufferization turns
    calls on tensors into launches on buffers, and planning gives each buffer an offset in its
    device's memory.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{ void registerAttributes(); }];
}

def Plan_ScheduleAttr : AttrDef<Plan_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "The kernel template that runs an op, and its parameters";
  let description = [{
    `--ds4-choose-schedules` puts one on each anchor and each row program of a `plan.kernel`, as its
    `plan.schedule` attribute. Of sibling matmuls, the first has it. The pass keeps the parameters
    that are there and fills in the others, and `--ds4-verify-plan` checks them all.

    Beside the template's tile, `threads` is the size of a thread block and `resident` is how many
    blocks a compute unit should have registers for. Where parts share a launch, `order` is the place
    of this part's blocks. The grid, `blocks`, and the bound on the LDS bytes of a block, `lds`, follow
    from the others.

    ```mlir
    #plan.schedule<mat_mul threads = 256, rows = 128, strips = 4, depth = 64, rowWaves = 2,
                   resident = 2, blocks = 128, lds = 36864>
    ```
  }];
  let parameters = (ins "::mlir::StringAttr":$templateName,
                        ArrayRefParameter<"::mlir::StringAttr">:$names,
                        ArrayRefParameter<"int64_t">:$values);
  let hasCustomAssemblyFormat = 1;
}

def Plan_TuningAttr : AttrDef<Plan_Dialect, "Tuning"> {
  let mnemonic = "tuning";
  let summary = "What a tuning file says about one target";
  let description = [{
    A module's `plan.tuning` attribute is an array of these. `settings` override those of the target's
    built-in table, or of the table of the target that `table` names. `kernels` has the schedules of
    single kernels, by their keys.

    ```mlir
    #plan.tuning<target = "gfx1151", settings = {decodeThreads = 512}>
    ```
  }];
  let parameters = (ins "::mlir::StringAttr":$target,
                        OptionalParameter<"::mlir::StringAttr">:$table,
                        OptionalParameter<"::mlir::DictionaryAttr">:$settings,
                        OptionalParameter<"::mlir::DictionaryAttr">:$kernels);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Plan_Buffer : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "buffer";
  let description = [{
    A buffer is a range of one device's memory.
  }];
}

def Plan_BufferKind : I32EnumAttr<"BufferKind", "what a lasting buffer holds", [
    I32EnumAttrCase<"Vector", 0, "vector">, I32EnumAttrCase<"Matrix", 1, "matrix">,
    I32EnumAttrCase<"Indices", 2, "indices">, I32EnumAttrCase<"Table", 3, "table">,
    I32EnumAttrCase<"State", 4, "state">, I32EnumAttrCase<"Port", 5, "port">]> {
  let cppNamespace = "::ds4::plan";
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

class Plan_Integer<Attr base> : ConfinedAttr<base, [IntNonNegative]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}
def Plan_Count : Plan_Integer<I64Attr>;

def Plan_InModule : HasParent<"::mlir::ModuleOp">;
def Plan_InStage : HasParent<"StageOp">;
defvar Plan_SymbolUser = DeclareOpInterfaceMethods<SymbolUserOpInterface>;

//===----------------------------------------------------------------------===//
// Placement
//===----------------------------------------------------------------------===//

def Plan_DeviceOp : Plan_Op<"device", [Symbol, Plan_InModule]> {
  let summary = "A GPU or the CPU, and the bytes that the plan may use on it";
  let description = [{
    Devices of the same `host` that have a `shared` budget use the same physical memory, so their
    total must also fit that budget. Planning adds `live_scratch`, the most scratch memory that is
    live at one time, which is a lower bound for any choice of offsets.

    ```mlir
    plan.device @gpu "gfx1201" budget 17179869184
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$target, OptionalAttr<StrAttr>:$host,
                       OptionalAttr<Plan_Count>:$budget, OptionalAttr<Plan_Count>:$shared,
                       OptionalAttr<Plan_Count>:$liveScratch);
  let assemblyFormat = [{
    $sym_name $target (`host` $host^)? (`budget` $budget^)? (`shared` $shared^)?
    (`live_scratch` $liveScratch^)? attr-dict
  }];
}

def Plan_StageOp : Plan_Op<"stage", [RecursiveMemoryEffects, NoRegionArguments, Plan_SymbolUser,
                                     SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "A run of work on one device";
  let description = [{
    ```mlir
    %sum = plan.stage on @host -> !row {
      %twice = arith.addf %x, %x : !row
      plan.yield %twice : !row
    }
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$device);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`on` $device (`->` type($results)^)? $region attr-dict";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{ DeviceOp getDeviceOp(); }];
}

def Plan_YieldOp : Plan_Op<"yield", [Pure, Terminator,
                                     ParentOneOf<["StageOp", "DispatchOp", "KernelOp"]>]> {
  let summary = "The results of a stage, a dispatch or a kernel";
  let description = [{
    ```mlir
    plan.yield %y : !row
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ::mlir::ValueRange()); }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Plan_ReceiveOp : Plan_Op<"receive", [Pure, Plan_InStage]> {
  let summary = "Copy tensors from other devices to this one, in a single transfer";
  let description = [{
    Each such op counts as one *input* of its stage, and runs before the stage's other work.

    ```mlir
    %here = plan.receive %sum : (!row) -> !row
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$sources);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = "$sources attr-dict `:` functional-type($sources, $results)";
  let hasVerifier = 1;
}

def Plan_FetchOp : Plan_Op<"fetch", [Pure, Plan_SymbolUser]> {
  let summary = "Copy a weight matrix from the CPU to this device, for as long as it is used";
  let description = [{
    ```mlir
    %copy = plan.fetch %weight from @host : !matrix -> !streamed
    ```
  }];
  let arguments = (ins AnyRankedTensor:$weight, FlatSymbolRefAttr:$device);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$weight `from` $device attr-dict `:` type($weight) `->` type($result)";
}

//===----------------------------------------------------------------------===//
// Fusion
//===----------------------------------------------------------------------===//

def Plan_DispatchOp : Plan_Op<"dispatch", [RecursiveMemoryEffects, NoRegionArguments, Plan_InStage,
                                           SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Ops that run in one launch";
  let description = [{
    A dispatch holds one anchor, or sibling matmuls of one input, or only light ops (a *map*). The
    light ops that feed the anchor are its prologue, and those that use its result are its epilogue.
    A dispatch may also hold several such groups that do not depend on each other. Each group is
    then a *launch part*, with its own thread blocks.

    ```mlir
    %gated = plan.dispatch -> !row {
      %product = ds4.matmul %here, %copy : !row, !streamed -> !row
      %y = arith.mulf %product, %here : !row
      plan.yield %y : !row
    }
    ```
  }];
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`->` type($results) $region attr-dict";
  let hasRegionVerifier = 1;
}

def Plan_KernelOp : Plan_Op<"kernel", [Symbol, IsolatedFromAbove, Plan_InModule,
                                       SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "The body of a dispatch, shared by all dispatches that differ only in operands";
  let description = [{
    The first argument describes the step's rows. A step has at most `rows` of them. A `prefill`
    kernel takes consecutive positions of one sequence. Any other is a decode kernel, whose rows may
    belong to any sequences.

    ```mlir
    plan.kernel @square for "gfx1201" rows 8 {
    ^bb0(%rows: !ds4.rows, %x: !row):
      %y = arith.mulf %x, %x : !row
      plan.yield %y : !row
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$target, Plan_Count:$rows,
                       UnitAttr:$prefill);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `for` $target (`prefill` $prefill^)? `rows` $rows $region attr-dict";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded();
    /// Returns the yielded values that need a buffer. States are updated in place, and need none.
    ::llvm::SmallVector<::mlir::Value> getOutputs();
  }];
}

def Plan_CallOp : Plan_Op<"call", [Pure, Plan_InStage, Plan_SymbolUser]> {
  let summary = "Run a kernel on tensors";
  let description = [{
    ```mlir
    %squared = plan.call @square(%rows, %gated) : (!ds4.rows, !row) -> !row
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "$kernel `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)";
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def Plan_BufferOp : Plan_Op<"buffer", [Symbol, Plan_InModule, Plan_SymbolUser]> {
  let summary = "A lasting buffer, which is reserved for as long as the model is loaded";
  let description = [{
    `source` is the name of the buffer's tensor in the model's file, or of its table, state or port.
    Only a table has `contents`.

    ```mlir
    plan.buffer @matrix on @host matrix "blk.0.attn_q.weight" size 4352 offset 0
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$device, Plan_BufferKind:$kind,
                       StrAttr:$source, Plan_Count:$size, OptionalAttr<Plan_Count>:$offset,
                       OptionalAttr<F64ElementsAttr>:$contents);
  let assemblyFormat = [{
    $sym_name `on` $device $kind $source `size` $size (`offset` $offset^)? (`=` $contents^)?
    attr-dict
  }];
  let hasVerifier = 1;
}

def Plan_AddressOp : Plan_Op<"address", [Pure, Plan_InStage, Plan_SymbolUser]> {
  let summary = "Refer to a lasting buffer as a value";
  let description = [{
    ```mlir
    %rows = plan.address @rows
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$buffer);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "$buffer attr-dict";
}

def Plan_AllocOp : Plan_Op<"alloc", [Plan_InStage]> {
  let summary = "Scratch memory, live from the launch that writes it to the last that reads it";
  let description = [{
    ```mlir
    %scratch = plan.alloc size 4352 offset 256
    ```
  }];
  let arguments = (ins Plan_Count:$size, OptionalAttr<Plan_Count>:$offset);
  let results = (outs Res<Plan_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "`size` $size (`offset` $offset^)? attr-dict";
}

def Plan_ViewOp : Plan_Op<"view", [Pure, Plan_InStage]> {
  let summary = "A part of a scratch buffer";
  let description = [{
    The whole buffer is live for as long as any view of it is.

    ```mlir
    %output = plan.view %scratch offset 2048 size 2048
    ```
  }];
  let arguments = (ins Plan_Buffer:$whole, Plan_Count:$offset, Plan_Count:$size);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "$whole `offset` $offset `size` $size attr-dict";
  let hasVerifier = 1;
}

def Plan_CopyOp : Plan_Op<"copy", [SameVariadicOperandSize, Plan_InStage]> {
  let summary = "The bufferized form of `plan.receive`";
  let description = [{
    If there are several destinations, they are consecutive views of one buffer. `rowBytes` gives
    the bytes that each destination takes for one row of the step.

    ```mlir
    plan.copy(%remote) into %input row_bytes [256]
    ```
  }];
  let arguments = (ins Variadic<Plan_Buffer>:$sources, Variadic<Plan_Buffer>:$destinations,
                       DenseI64ArrayAttr:$rowBytes);
  let assemblyFormat = "`(` $sources `)` `into` $destinations `row_bytes` $rowBytes attr-dict";
  let hasVerifier = 1;
}

def Plan_CopyWeightOp : Plan_Op<"copy_weight", [Plan_InStage, Plan_SymbolUser]> {
  let summary = "The bufferized form of `plan.fetch`";
  let description = [{
    The next launch waits for the copy. With `ahead`, the copy runs in a queue of its own, beside
    that many of the device's launches before this op. They may be in earlier stages, and the
    destination is live from the first of them.

    ```mlir
    plan.copy_weight @matrix into %scratch
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$buffer, Plan_Buffer:$destination,
                       DefaultValuedAttr<Plan_Count, "0">:$ahead);
  let assemblyFormat = "$buffer `into` $destination (`ahead` $ahead^)? attr-dict";
}

def Plan_LaunchOp : Plan_Op<"launch", [AttrSizedOperandSegments, Plan_InStage, Plan_SymbolUser]> {
  let summary = "Run a kernel on buffers";
  let description = [{
    ```mlir
    plan.launch @square(%rows, %input) into %output
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Plan_Buffer>:$inputs,
                       Variadic<Plan_Buffer>:$outputs);
  let assemblyFormat = "$kernel `(` $inputs `)` (`into` $outputs^)? attr-dict";
}

#endif // DS4_PLAN_OPS_TD
