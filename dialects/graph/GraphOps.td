// The ops of the graph dialect.

#ifndef DS4_GRAPH_OPS_TD
#define DS4_GRAPH_OPS_TD

include "dialects/graph/GraphDialect.td"
include "dialects/graph/GraphInterfaces.td"
include "mlir/IR/BuiltinAttributes.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits>;

// The traits are described in GraphTraits.h.
class Graph_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::ds4::graph"; }
def Graph_Anchor : Graph_Trait<"Anchor">;
def Graph_Light : Graph_Trait<"Light">;
def Graph_Gather : Graph_Trait<"Gather">;
def Graph_Costly : Graph_Trait<"Costly">;
def Graph_Sink : Graph_Trait<"Sink">;
def Graph_Streaming : Graph_Trait<"Streaming">;

defvar Graph_RowAccess = DeclareOpInterfaceMethods<Graph_RowAccessOpInterface>;
defvar Graph_UpdatesState = DeclareOpInterfaceMethods<Graph_UpdatesStateOpInterface>;
defvar Graph_LibraryCall = DeclareOpInterfaceMethods<Graph_LibraryCallOpInterface>;
defvar Graph_Named = DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>;

// A pure op whose results are printed under the names that GraphNames.cpp derives.
class Graph_NamedOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat([Pure, Graph_Named], traits)> {
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(::mlir::OpAsmSetValueNameFn setName) {
      nameResults(*this, setName);
    }
  }];
}

class Graph_PureOp<string mnemonic, list<Trait> traits = []> : Graph_NamedOp<mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

class Graph_Integer<AttrConstraint constraint> : ConfinedAttr<I64Attr, [constraint]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}
def PositiveI64 : Graph_Integer<IntPositive>;
def NaturalI64 : Graph_Integer<IntNonNegative>;

class Graph_ActivationOp<string mnemonic, list<Trait> traits = []>
    : Graph_NamedOp<mnemonic, !listconcat([SameOperandsAndResultType], traits)> {
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

//===----------------------------------------------------------------------===//
// Globals
//===----------------------------------------------------------------------===//

class Graph_GlobalOp<string mnemonic> : Graph_Op<mnemonic, [Symbol, HasParent<"::mlir::ModuleOp">]>;

def Graph_WeightOp : Graph_GlobalOp<"weight"> {
  let summary = "A tensor in the model's file, under the name that it has there";
  let description = [{
    ```mlir
    ds4.weight @blk.0.attn_q.weight : tensor<96x64xf32, #ds4.encoding<"Q8_0">>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypeAttrOf<AnyTypeOf<[Graph_Matrix, Graph_Vector, Graph_Stack,
                                             Graph_IndexTable]>>:$type);
  let assemblyFormat = "$sym_name attr-dict `:` $type";
}

def Graph_TableOp : Graph_GlobalOp<"table"> {
  let summary = "A small constant vector that the compiler computed";
  let description = [{
    ```mlir
    ds4.table @rope_frequencies = dense<[1.0, 0.01]> : tensor<2xf64>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, F64ElementsAttr:$value);
  let assemblyFormat = "$sym_name attr-dict `=` $value";
}

def Graph_StateOp : Graph_GlobalOp<"state"> {
  let summary = "Memory that each sequence keeps between steps";
  let description = [{
    ```mlir
    ds4.state @blk.0.keys : !ds4.cache<2, 32, f16>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graph_State>:$type);
  let assemblyFormat = "$sym_name attr-dict `:` $type";
}

def Graph_GetOp : Graph_NamedOp<"get", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Read a weight, a table, or a state as it was before this step";
  let description = [{
    ```mlir
    %old = ds4.get @blk.0.keys : !ds4.cache<2, 32, f16>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$global);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$global attr-dict `:` type($result)";
}

def Graph_PutOp : Graph_Op<"put", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Keep a state's final value for the next step";
  let description = [{
    ```mlir
    ds4.put @blk.0.keys, %keys : !ds4.cache<2, 32, f16>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$global, Graph_State:$value);
  let assemblyFormat = "$global `,` $value attr-dict `:` qualified(type($value))";
}

def Graph_LayerOp : Graph_Op<"layer"> {
  let summary = "Mark the start of a layer, where the work may pass to another device";
  let description = [{
    ```mlir
    ds4.layer
    ```
  }];
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Composite ops, which model builders write and --ds4-decompose turns into light ops
//===----------------------------------------------------------------------===//

def Graph_RmsNormOp : Graph_PureOp<"rms_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Scale to unit root mean square, then by a gain";
  let description = [{
    Computes `x * gain / sqrt(mean(x^2) + eps)` over each run of as many values as there are gains:
    the whole row, or each head.

    ```mlir
    %y = ds4.rms_norm %x, %gain eps 1.0e-6 : tensor<?x64xf32>, tensor<64xf32, #ds4.encoding<"F32">>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Vector:$gain, F32Attr:$eps);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `,` $gain `eps` $eps attr-dict `:` type($input) `,` type($gain)";
}

def Graph_NormalizeOp : Graph_PureOp<"normalize", [SameOperandsAndResultType]> {
  let summary = "Scale each run of `span` values to unit root mean square, with no gain";
  let description = [{
    ```mlir
    %y = ds4.normalize %x span 32 eps 1.0e-6 : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$span, F32Attr:$eps);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `span` $span `eps` $eps attr-dict `:` type($input)";
}

def Graph_NormFactorOp : Graph_PureOp<"norm_factor"> {
  let summary = "The factor that would scale a whole row to unit root mean square";
  let description = [{
    Every column of the result holds `1 / sqrt(mean(x^2) + eps)`. The input's width is a multiple of
    the result's.

    ```mlir
    %y = ds4.norm_factor %x eps 1.0e-6 : tensor<?x64xf32> -> tensor<?x16xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, F32Attr:$eps);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `eps` $eps attr-dict `:` type($input) `->` type($result)";
}

def Graph_RopeOp : Graph_PureOp<"rope", [AllTypesMatch<["input", "result"]>,
                                         AllTypesMatch<["cos", "sin"]>]> {
  let summary = "Rotate the pairs of each head (rotary position embedding)";
  let description = [{
    A head has two values for each angle. Pair `i`, `(a, b)`, becomes
    `(a cos[i] - b sin[i], a sin[i] + b cos[i])`. With `adjacent`, the pair is values `2i` and
    `2i + 1`. With `halves`, it is value `i` of each half of the head.

    With a `headSize`, each head is cut into runs of `run` values, and pairs come from the halves of
    a run. The head may end within its last run, which still has a full set of angles. Angles of
    zero leave part of a head unchanged.

    ```mlir
    %y = ds4.rope halves %x, %cos, %sin : tensor<?x64xf32>, tensor<?x16xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Floats:$cos, Graph_Floats:$sin,
                       Graph_Pairing:$pairing, OptionalAttr<PositiveI64>:$headSize,
                       OptionalAttr<PositiveI64>:$run);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $pairing $input `,` $cos `,` $sin attr-dict `:` type($input) `,` type($cos)
  }];
}

def Graph_SigmoidOp : Graph_ActivationOp<"sigmoid"> {
  let summary = "`1 / (1 + exp(-x))`";
  let description = [{
    ```mlir
    %y = ds4.sigmoid %x : tensor<?x64xf32>
    ```
  }];
}

def Graph_SiluOp : Graph_ActivationOp<"silu"> {
  let summary = "`x / (1 + exp(-x))`";
  let description = [{
    ```mlir
    %y = ds4.silu %x : tensor<?x64xf32>
    ```
  }];
}

def Graph_GeluOp : Graph_ActivationOp<"gelu"> {
  let summary = "`x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))`";
  let description = [{
    ```mlir
    %y = ds4.gelu %x : tensor<?x64xf32>
    ```
  }];
}

def Graph_SliceOp : Graph_PureOp<"slice"> {
  let summary = "Take adjacent columns, starting at `first`";
  let description = [{
    With a `period`, the op takes the same slice from each run of that many columns.

    ```mlir
    // Columns 8 to 23.
    %y = ds4.slice %x from 8 : tensor<?x64xf32> -> tensor<?x16xf32>
    // The second half of each of two heads.
    %z = ds4.slice %x from 16 period 32 : tensor<?x64xf32> -> tensor<?x32xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, NaturalI64:$first, OptionalAttr<PositiveI64>:$period);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input `from` $first (`period` $period^)? attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Returns the number of columns that the op takes from each run.
    int64_t getLength();
  }];
}

// An op whose result's width is a multiple of its input's, or the other way round.
class Graph_ResizeOp<string mnemonic, Type input = Graph_Floats> : Graph_PureOp<mnemonic> {
  let arguments = (ins input:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Graph_BroadcastOp : Graph_ResizeOp<"broadcast",
                                       Graph_AnyTensorOf<[Graph_Floats, Graph_Vector]>> {
  let summary = "Repeat each column, so that `a b` becomes `a a b b`";
  let description = [{
    A weight vector applies to every row.

    ```mlir
    %y = ds4.broadcast %shares : tensor<?x2xf32> -> tensor<?x64xf32>
    ```
  }];
}

def Graph_RepeatOp : Graph_ResizeOp<"repeat"> {
  let summary = "Repeat the whole row, so that `a b` becomes `a b a b`";
  let description = [{
    ```mlir
    %y = ds4.repeat %x : tensor<?x64xf32> -> tensor<?x256xf32>
    ```
  }];
}

def Graph_ConcatOp : Graph_PureOp<"concat"> {
  let summary = "Concatenate the columns of several tensors";
  let description = [{
    ```mlir
    %y = ds4.concat %x, %shares : tensor<?x64xf32>, tensor<?x2xf32> -> tensor<?x66xf32>
    ```
  }];
  let arguments = (ins Variadic<Graph_Floats>:$inputs);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs) `->` type($result)";
}

def Graph_SumPartsOp : Graph_ResizeOp<"sum_parts"> {
  let summary = "Cut a row into parts as wide as the result, and add them up";
  let description = [{
    The sum is unrolled, so the parts should be few.

    ```mlir
    %y = ds4.sum_parts %shares : tensor<?x2xf32> -> tensor<?x1xf32>
    ```
  }];
}

def Graph_WeightedSumOp : Graph_PureOp<"weighted_sum"> {
  let summary = "Cut a row into parts as wide as the result, and add them up with weights";
  let description = [{
    `weights` has one column for each part, or one for each column of the input.

    ```mlir
    %y = ds4.weighted_sum %x by %shares : tensor<?x64xf32>, tensor<?x2xf32> -> tensor<?x32xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Floats:$weights);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input `by` $weights attr-dict `:` type($input) `,` type($weights) `->` type($result)
  }];
}

def Graph_MixPartsOp : Graph_PureOp<"mix_parts", [AllTypesMatch<["input", "addend", "result"]>]> {
  let summary = "Multiply a row's parts by its own square matrix, and add them to a tensor";
  let description = [{
    The input is cut into `n` parts, and `weights` has `n * n` columns. Part `j` of the result is
    part `j` of `addend`, plus `weights[i * n + j]` times each part `i` of the input.

    ```mlir
    %y = ds4.mix_parts %x by %square plus %other : tensor<?x64xf32>, tensor<?x16xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Floats:$weights, Graph_Floats:$addend);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input `by` $weights `plus` $addend attr-dict `:` type($input) `,` type($weights)
  }];
  let extraClassDeclaration = [{ int64_t getParts(); }];
}

//===----------------------------------------------------------------------===//
// Light ops, which with arith and math make up prologues, epilogues and maps
//===----------------------------------------------------------------------===//

def Graph_SplatOp : Graph_Op<"splat", [Pure, Graph_Light, Graph_Gather]> {
  let summary = "Fill a tensor with one number";
  let description = [{
    This op exists because `arith.constant` cannot have a dynamic number of rows.

    ```mlir
    %y = ds4.splat 0.5 : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins F32Attr:$value);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Graph_RemapOp : Graph_PureOp<"remap", [Graph_Light, Graph_Gather]> {
  let summary = "Repeat, slice or reorder columns";
  let description = [{
    Column `c` of the result is column `map(c)` of the input. With `indices`, it is column
    `indices[map(c)]` instead. A weight vector or a table, as the input or as the indices, applies
    to every row. Layers that differ only in a table of indices share their kernels.

    ```mlir
    // The odd columns.
    %y = ds4.remap %x by affine_map<(c) -> (c * 2 + 1)> : tensor<?x64xf32> -> tensor<?x32xf32>
    // The two columns that each row chose.
    %z = ds4.remap %x through %choices by affine_map<(c) -> (c)>
        : tensor<?x64xf32>, tensor<?x2xi32> -> tensor<?x2xf32>
    ```
  }];
  let arguments = (ins Graph_AnyTensorOf<[Graph_Floats, Graph_Vector, 1DTensorOf<[F64]>]>:$input,
                       Optional<Graph_AnyTensorOf<[Graph_Indices, 1DTensorOf<[F64]>]>>:$indices,
                       AffineMapAttr:$map);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input (`through` $indices^)? `by` custom<InlineMap>($map) attr-dict `:` type($input)
    (`,` type($indices)^)? `->` type($result)
  }];
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// Whether the result is the input itself.
    bool isIdentity();
  }];
}

def Graph_PickOp : Graph_PureOp<"pick", [Graph_Light, Graph_Gather,
                                         AllTypesMatch<["input", "result"]>]> {
  let summary = "Select rows from the result of an earlier step";
  let description = [{
    Each row of `rows` names a source row, and the result holds that row of `input`.

    ```mlir
    %y = ds4.pick %x, %rows : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `,` $rows attr-dict `:` type($input)";
}

def Graph_TokensOp : Graph_PureOp<"tokens", [Graph_Light, Graph_Gather]> {
  let summary = "Each row's token id";
  let description = [{
    ```mlir
    %y = ds4.tokens %rows : tensor<?x1xi32>
    ```
  }];
  let arguments = (ins Graph_Rows:$rows);
  let results = (outs Graph_RowTensor:$result);
  let assemblyFormat = "$rows attr-dict `:` type($result)";
}

def Graph_PhaseOp : Graph_PureOp<"phase", [Graph_Light, Graph_Gather]> {
  let summary = "The rope angles of each row's position";
  let description = [{
    Computes `(position - lag) * frequencies / divisors` in f64 and reduces it to `[-pi, pi]`. In
    f32 the angle would be wrong by hundredths of a radian at a million positions.

    ```mlir
    %y = ds4.phase %rows, %frequencies : (!ds4.rows, tensor<16xf64>) -> tensor<?x16xf32>
    ```
  }];
  let arguments = (ins Graph_Rows:$rows, 1DTensorOf<[F64]>:$frequencies,
                       Optional<Graph_Vector>:$divisors, DefaultValuedAttr<NaturalI64, "0">:$lag);
  let results = (outs Graph_Floats:$result);
}

def Graph_LookupOp : Graph_PureOp<"lookup", [Graph_Light, Graph_Gather, Graph_Costly]> {
  let summary = "Look up each row's token in a matrix, such as the embeddings";
  let description = [{
    ```mlir
    %y = ds4.lookup %matrix, %rows : tensor<96x64xf32, #ds4.encoding<"Q8_0">> -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_AnyTensorOf<[Graph_Matrix, Graph_IndexTable]>:$table,
                       Graph_Rows:$rows);
  let results = (outs Graph_RowTensor:$result);
  let assemblyFormat = "$table `,` $rows attr-dict `:` type($table) `->` type($result)";
}

def Graph_MergeSplitsOp : Graph_PureOp<"merge_splits", [Graph_Light, Graph_Gather, Graph_Costly]> {
  let summary = "Finish the softmax that `ds4.split_attention` began";
  let description = [{
    ```mlir
    %y = ds4.merge_splits %partials {headSize = 32, splits = #ds4.splits<most = 4, granule = 64>}
        : (tensor<?x288xf32>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$partials, Graph_SplitsAttr:$splits, PositiveI64:$headSize);
  let results = (outs Graph_Floats:$result);
}

class Graph_LookBackOp<string mnemonic, string operands, list<Trait> traits = []>
    : Graph_PureOp<mnemonic, !listconcat([Graph_Light, Graph_Gather, Graph_Costly,
                                          Graph_LooksBackOpInterface, Graph_LibraryCall], traits)> {
  let assemblyFormat = operands # [{ `,` $rows (`fresh` $fresh^)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Graph_ConvolveOp : Graph_LookBackOp<"convolve", "$recent `,` $taps"> {
  let summary = "Convolve each column over the positions of a window";
  let description = [{
    `taps` has one window of weights for each column, starting with the weight of the oldest
    position. Positions before the start of the sequence count as zero.

    ```mlir
    %y = ds4.convolve %recent, %taps, %rows
        : (!ds4.recent<64 window 4>, tensor<256xf32, #ds4.encoding<"F32">>, !ds4.rows)
        -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Recent:$recent, Graph_Vector:$taps, Graph_Rows:$rows,
                       Variadic<Graph_Floats>:$fresh);
  let results = (outs Graph_Floats:$result);
}

def Graph_PreviousOp : Graph_LookBackOp<"previous", "$recent"> {
  let summary = "The values of the position before each row's own, or zeros at position 0";
  let description = [{
    ```mlir
    // The state does not hold this step's rows yet, so they come from %x.
    %y = ds4.previous %recent, %rows fresh %x
        : (!ds4.recent<64 window 4>, !ds4.rows, tensor<?x64xf32>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Recent:$recent, Graph_Rows:$rows, Variadic<Graph_Floats>:$fresh);
  let results = (outs Graph_Floats:$result);
}

def Graph_PoolOp : Graph_LookBackOp<"pool", "$values `,` $scores `,` $biases",
                                    [AllTypesMatch<["values", "scores"]>]> {
  let summary = "Average the block of positions that a row completes, with softmax weights";
  let description = [{
    Each column has its own softmax over the block. A block has as many positions as `biases` has
    rows, and each position adds its row of `biases` to its scores. If the window is two blocks, the
    inputs are twice as wide as the result: the current block contributes the second half of its
    columns, and the block before it the first half. A row that completes no block gives zeros.

    ```mlir
    %y = ds4.pool %recent, %recent_scores, %biases, %rows
        : (!ds4.recent<64 window 4>, !ds4.recent<64 window 4>,
           tensor<4x64xf32, #ds4.encoding<"F32">>, !ds4.rows) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Recent:$values, Graph_Recent:$scores, Graph_Matrix:$biases,
                       Graph_Rows:$rows, Variadic<Graph_Floats>:$fresh);
  let results = (outs Graph_Floats:$result);
}

def Graph_HadamardOp : Graph_PureOp<"hadamard", [Graph_Light, Graph_Gather, Graph_Costly,
                                                 Graph_LibraryCall, SameOperandsAndResultType]> {
  let summary = "Multiply each run of `span` values by Sylvester's Hadamard matrix, unscaled";
  let description = [{
    ```mlir
    %y = ds4.hadamard %x span 32 : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$span);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `span` $span attr-dict `:` type($input)";
}

def Graph_RoundFp4Op : Graph_ActivationOp<"round_fp4", [Graph_Light, Graph_Gather, Graph_Costly,
                                                        Graph_LibraryCall]> {
  let summary = "Round to the values that a cache of `f4E2M1FN` would store";
  let description = [{
    ```mlir
    %y = ds4.round_fp4 %x : tensor<?x64xf32>
    ```
  }];
  let hasVerifier = 1;
}

def Graph_SoftplusOp : Graph_ActivationOp<"softplus", [Graph_Light, Elementwise]> {
  let summary = "`ln(1 + exp(x))`, accurate for large inputs of either sign";
  let description = [{
    ```mlir
    %y = ds4.softplus %x : tensor<?x64xf32>
    ```
  }];
}

def Graph_SpliceOp : Graph_PureOp<"splice", [Graph_Light, SameOperandsAndResultType]> {
  let summary = "Take the columns before `column` from one tensor, and the rest from another";
  let description = [{
    The op selects and does no arithmetic, so a value that it leaves out may be infinite or a NaN.

    ```mlir
    %y = ds4.splice %x, %other at 48 : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$left, Graph_Floats:$right, PositiveI64:$column);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$left `,` $right `at` $column attr-dict `:` type($result)";
}

def Graph_QuarterTurnOp : Graph_PureOp<"quarter_turn", [Graph_Light, Graph_RowAccess,
                                                        SameOperandsAndResultType]> {
  let summary = "Turn each pair `(a, b)` into `(-b, a)`, which is rope's rotate-half";
  let description = [{
    In each run of `2 * distance` columns, column `i` pairs with `i + distance`. With a `period`,
    the runs restart every `period` columns, and a column whose partner is cut off pairs with
    itself.

    ```mlir
    %y = ds4.quarter_turn %x distance 16 : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$distance,
                       OptionalAttr<PositiveI64>:$period);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input `distance` $distance (`period` $period^)? attr-dict `:` type($input)
  }];
  let extraClassDeclaration = [{
    /// Returns a number of columns such that no pair straddles a multiple of it.
    int64_t getPairPeriod() { return getPeriod().value_or(2 * getDistance()); }
  }];
}

def Graph_SumOp : Graph_PureOp<"sum", [Graph_Light, Graph_RowAccess, SameOperandsAndResultType]> {
  let summary = "Replace each value by the sum of its run of `span` columns";
  let description = [{
    The result keeps the input's shape, so that all the ops of a fused chain have the same width.

    ```mlir
    %y = ds4.sum %x span 32 : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$span);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `span` $span attr-dict `:` type($input)";
}

def Graph_AppendOp : Graph_PureOp<"append", [Graph_Light, Graph_Sink, Graph_RowAccess,
                                             Graph_UpdatesState,
                                             AllTypesMatch<["cache", "result"]>]> {
  let summary = "Store each row at its position in its sequence";
  let description = [{
    The update is in place, so the only other user of `cache` may be the op that computes `after`. A
    cache with a stride stores only the rows that complete a block of positions.

    ```mlir
    %new = ds4.append %x, %rows to %keys : tensor<?x64xf32>, !ds4.cache<2, 32, f16>
    ```
  }];
  let arguments = (ins Graph_RowTensor:$input, AnyTypeOf<[Graph_Cache, Graph_Recent]>:$cache,
                       Graph_Rows:$rows, Optional<Graph_Floats>:$after);
  let results = (outs AnyTypeOf<[Graph_Cache, Graph_Recent]>:$result);
  let assemblyFormat = [{
    $input `,` $rows `to` $cache (`after` $after^)? attr-dict `:` type($input) `,` type($cache)
    (`,` type($after)^)?
  }];
  let extraClassDeclaration = [{
    /// Returns the number of adjacent values that share a scale and so must be stored together, or
    /// 0 if each value is stored independently.
    int64_t getScaleSpan();
  }];
}

def Graph_PackOp : Graph_PureOp<"pack", [Graph_Light, Graph_Sink, Graph_RowAccess]> {
  let summary = "Convert a matmul's input to the format that its kernel reads";
  let description = [{
    ```mlir
    %y = ds4.pack %x : tensor<?x64xf32> -> tensor<?x64xf32, #ds4.packed<i8>>
    ```
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Packed:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

//===----------------------------------------------------------------------===//
// Anchors: the ops that have a kernel template
//===----------------------------------------------------------------------===//

def Graph_MatmulOp : Graph_PureOp<"matmul", [Graph_Anchor]> {
  let summary = "Multiply each row by a weight matrix of shape outputs x inputs";
  let description = [{
    With a stack of matrices, a row has several *slots*, whose results are concatenated. Without a
    `route`, slot `s` uses matrix `s`. With a `route`, it uses matrix `first + step * e`, where `e`
    is the expert that the row chose for that slot. Either all slots share the input, or the input
    is a concatenation of one part for each slot.

    A single matrix may be cut into `pieces` along its input dimension. Each piece is then a slot
    that multiplies the matching piece of the input, and the sum of the slots is the full product.

    ```mlir
    %y = ds4.matmul %x, %matrix
        : tensor<?x64xf32>, tensor<96x64xf32, #ds4.encoding<"Q8_0">> -> tensor<?x96xf32>
    // Each row uses two of eight experts.
    %z = ds4.matmul %x, %experts by %choices
        : tensor<?x64xf32>, tensor<8x96x64xf32, #ds4.encoding<"Q8_0">>, tensor<?x2xi32>
        -> tensor<?x192xf32>
    ```
  }];
  let arguments = (ins Graph_AnyTensorOf<[Graph_Floats, Graph_Packed]>:$input,
                       Graph_AnyTensorOf<[Graph_Matrix, Graph_Stack]>:$weight,
                       Optional<AnyTypeOf<[Graph_Indices, Graph_Tasks]>>:$route,
                       DefaultValuedAttr<NaturalI64, "0">:$first,
                       DefaultValuedAttr<PositiveI64, "1">:$step,
                       DefaultValuedAttr<PositiveI64, "1">:$pieces);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input `,` $weight (`by` $route^)? attr-dict `:` type($input) `,` type($weight)
    (`,` type($route)^)? `->` type($result)
  }];
  let extraClassDeclaration = [{
    int64_t getSlots();
    /// Returns the number of outputs of one slot.
    int64_t getColumns() { return getWeight().getType().getShape().drop_back().back(); }
    /// Returns the number of inputs in a row: 1, or one for each slot.
    int64_t getInputParts() { return widthOf(getInput()) / widthOf(getWeight()) * getPieces(); }
    /// Whether both matmuls have the same input, route and slots, and so can share a launch.
    bool isSiblingOf(MatmulOp other);
  }];
}

def Graph_TopKOp : Graph_PureOp<"top_k", [Graph_Anchor, Graph_Streaming]> {
  let summary = "The columns of each row's largest values, best first";
  let description = [{
    Of equal values, the one in the lowest column comes first.

    ```mlir
    %y = ds4.top_k %x : (tensor<?x64xf32>) -> tensor<?x2xi32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Indices:$result);
}

def Graph_SortChoicesOp : Graph_PureOp<"sort_choices", [Graph_Anchor]> {
  let summary = "Group a step's choices by expert, so that many rows share a read of its weights";
  let description = [{
    ```mlir
    %y = ds4.sort_choices %choices : (tensor<?x2xi32>) -> !ds4.tasks<2 of 8 by 32>
    ```
  }];
  let arguments = (ins Graph_Indices:$choices);
  let results = (outs Graph_Tasks:$result);
}

class Graph_AttentionBase<string mnemonic, list<Trait> traits = []>
    : Graph_PureOp<mnemonic, !listconcat([Graph_Anchor, AttrSizedOperandSegments], traits)> {
  dag common = (ins Graph_Floats:$query, Graph_Cache:$keys, Graph_Cache:$values, Graph_Rows:$rows,
                    Optional<Graph_Vector>:$sinks, Optional<Graph_Cache>:$summaries,
                    Optional<Graph_Indices>:$selection, F32Attr:$scale);
  let assemblyFormat = [{
    $query `over` $keys `,` $values `at` $rows (`sinks` $sinks^)? (`summaries` $summaries^)?
    (`selecting` $selection^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_AttentionOp : Graph_AttentionBase<"attention", [AllTypesMatch<["query", "result"]>]> {
  let summary = "Causal softmax attention over caches that already hold this step's rows";
  let description = [{
    Consecutive query heads share a cache head. Scores are `scale * q.k`. Three operands are
    optional:

    - `sinks`, a vector with an extra score for each head, which joins the softmax but has no value;
    - `summaries`, a cache with a stride, each of whose rows is both an extra key and its value;
    - a `selection` from `ds4.top_blocks`, which says which of the summaries each row attends to.

    ```mlir
    %y = ds4.attention %x over %keys, %values at %rows {scale = 0.125 : f32}
        : (tensor<?x64xf32>, !ds4.cache<2, 32, f16>, !ds4.cache<2, 32, f16>, !ds4.rows)
        -> tensor<?x64xf32>
    %z = ds4.attention %x over %ring, %ring at %rows
        sinks %sink summaries %blocks selecting %choices {scale = 0.125 : f32}
        : (tensor<?x64xf32>, !ds4.cache<1, 64, f16 window 8>, !ds4.cache<1, 64, f16 window 8>,
           !ds4.rows, tensor<1xf32, #ds4.encoding<"F32">>, !ds4.cache<1, 64, f16 stride 4>,
           tensor<?x2xi32>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = common;
  let results = (outs Graph_Floats:$result);
}

def Graph_SplitAttentionOp : Graph_AttentionBase<"split_attention"> {
  let summary = "Attention over each split of the keys, for steps too small for a device";
  let description = [{
    For each head and split, the result holds the weighted sum of values, the largest score, the sum
    of the weights and the number of the row's last split.

    ```mlir
    %y = ds4.split_attention %x over %keys, %values at %rows
        {scale = 0.125 : f32, splits = #ds4.splits<most = 4, granule = 64>}
        : (tensor<?x64xf32>, !ds4.cache<2, 32, f16>, !ds4.cache<2, 32, f16>, !ds4.rows)
        -> tensor<?x288xf32>
    ```
  }];
  let arguments = !con(common, (ins Graph_SplitsAttr:$splits));
  let results = (outs Graph_Floats:$partials);
}

def Graph_ScoreBlocksOp : Graph_PureOp<"score_blocks", [Graph_Anchor]> {
  let summary = "Score each block of positions against a query";
  let description = [{
    `keys` has one key for each block. Its score is the sum over query heads of
    `weight * max(0, q.k)`.

    ```mlir
    %y = ds4.score_blocks %x, %head_weight, %blocks, %rows
        : (tensor<?x64xf32>, tensor<?x1xf32>, !ds4.cache<1, 64, f16 stride 4>, !ds4.rows)
        -> !ds4.scores<4>
    ```
  }];
  let arguments = (ins Graph_Floats:$query, Graph_Floats:$weights, Graph_Cache:$keys,
                       Graph_Rows:$rows);
  let results = (outs Graph_Scores:$result);
}

def Graph_TopBlocksOp : Graph_PureOp<"top_blocks", [Graph_Anchor]> {
  let summary = "The blocks of positions with the largest scores, in order";
  let description = [{
    Of equal scores, the lowest block wins. A row that has too few blocks takes them all, and the
    rest of its result is zero.

    ```mlir
    %y = ds4.top_blocks %scores, %rows : (!ds4.scores<4>, !ds4.rows) -> tensor<?x2xi32>
    ```
  }];
  let arguments = (ins Graph_Scores:$scores, Graph_Rows:$rows);
  let results = (outs Graph_Indices:$result);
  let hasVerifier = 0;
}

def Graph_DeltaRuleOp : Graph_PureOp<"delta_rule", [Graph_Anchor, Graph_Streaming,
                                                    Graph_UpdatesState,
                                                    AllTypesMatch<["state", "updated"]>,
                                                    AllTypesMatch<["decay", "strength"]>]> {
  let summary = "The gated delta rule";
  let description = [{
    `input` is the concatenation of `n` query heads, `n` key heads, and one value head for each head
    of the state. State head `j` uses query and key head `j mod n`. With `k` scaled to unit length,
    `q` scaled to length `1 / sqrt(size)`, and `S` zero at position 0, each position computes

        S = exp(decay) * S;  S += k * strength * (v - S'k)';  result = S'q

    The update is in place, so this op must be the only user of `state`.

    ```mlir
    %y, %new = ds4.delta_rule %x, %decay, %shares, %state, %rows
        : (tensor<?x64xf32>, tensor<?x2xf32>, tensor<?x2xf32>, !ds4.recurrent<2, 16>, !ds4.rows)
        -> (tensor<?x32xf32>, !ds4.recurrent<2, 16>)
    ```
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Floats:$decay, Graph_Floats:$strength,
                       Graph_Recurrent:$state, Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result, Graph_Recurrent:$updated);
}

def Graph_SinkhornOp : Graph_PureOp<"sinkhorn", [Graph_Anchor, Graph_Streaming,
                                                 SameOperandsAndResultType]> {
  let summary = "Normalize a square matrix of scores so that its rows and columns sum to 1";
  let description = [{
    Each row of `input` holds one matrix. The op takes the softmax of each matrix row and adds
    `eps`. It then divides each matrix column by its sum plus `eps`, `iterations` times. Between two
    such divisions it divides the matrix rows in the same way.

    ```mlir
    %y = ds4.sinkhorn %square {iterations = 20, eps = 1.0e-6 : f32}
        : (tensor<?x16xf32>) -> tensor<?x16xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$iterations, F32Attr:$eps);
  let results = (outs Graph_Floats:$result);
}

def Graph_PenalizeOp : Graph_PureOp<"penalize", [Graph_Anchor,
                                                 AllTypesMatch<["logits", "result"]>]> {
  let summary = "Penalize a sequence's recent tokens, and rule out masked tokens";
  let description = [{
    Token `t` of a row gets minus infinity if bit `t % 32` of word `t / 32` of its `masks` is set.
    `peaks` holds the largest result in each run of 32 logits, which lets `ds4.draw` skip nearly all
    of the runs.

    ```mlir
    %y, %z = ds4.penalize %x, %masks, %history, %sampling, %rows
        : (tensor<?x64xf32>, tensor<?x2xi32>, !ds4.cache<1, 1, i32>, !ds4.sampling, !ds4.rows)
        -> (tensor<?x64xf32>, tensor<?x2xf32>)
    ```
  }];
  let arguments = (ins Graph_Floats:$logits, Graph_Indices:$masks, Graph_Cache:$history,
                       Graph_Sampling:$sampling, Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result, Graph_Floats:$peaks);
}

def Graph_DrawOp : Graph_PureOp<"draw", [Graph_Anchor]> {
  let summary = "Choose a token for each row: top-k, top-p, min-p, then temperature";
  let description = [{
    ```mlir
    %y = ds4.draw %x, %peaks, %sampling, %rows
        : (tensor<?x64xf32>, tensor<?x2xf32>, !ds4.sampling, !ds4.rows) -> tensor<?x1xi32>
    ```
  }];
  let arguments = (ins Graph_Floats:$logits, Graph_Floats:$peaks, Graph_Sampling:$sampling,
                       Graph_Rows:$rows);
  let results = (outs Graph_RowTensor:$tokens);
}

def Graph_NarrowOp : Graph_PureOp<"narrow", [Graph_Anchor]> {
  let summary = "One pass of the search for the limits of top-k and top-p, over many thread blocks";
  let description = [{
    Eight of these, `ds4.race` and `ds4.winner` choose the same token as `ds4.draw`. They take more
    launches, but far less time if many tokens are candidates. `previous` is the peaks of
    `ds4.penalize` for the first pass, and the result of the pass before for the others. The result
    has 8 words, and 512 more for each slice of 16,384 logits.

    ```mlir
    %y = ds4.narrow %x, %peaks, %sampling, %rows
        : (tensor<?x64xf32>, tensor<?x2xf32>, !ds4.sampling, !ds4.rows) -> tensor<?x520xi32>
    ```
  }];
  let arguments = (ins Graph_Floats:$logits, Graph_RowTensor:$previous, Graph_Sampling:$sampling,
                       Graph_Rows:$rows);
  let results = (outs Graph_Indices:$search);
}

def Graph_RaceOp : Graph_PureOp<"race", [Graph_Anchor]> {
  let summary = "Give each candidate a random score, and find the best in each slice of logits";
  let description = [{
    `search` is the result of the last `ds4.narrow`. A slice without candidates has the leader -1.

    ```mlir
    %y, %z = ds4.race %x, %search, %sampling, %rows
        : (tensor<?x64xf32>, tensor<?x520xi32>, !ds4.sampling, !ds4.rows)
        -> (tensor<?x1xi32>, tensor<?x1xf32>)
    ```
  }];
  let arguments = (ins Graph_Floats:$logits, Graph_Indices:$search, Graph_Sampling:$sampling,
                       Graph_Rows:$rows);
  let results = (outs Graph_Indices:$leaders, Graph_Floats:$scores);
}

def Graph_WinnerOp : Graph_PureOp<"winner", [Graph_Anchor]> {
  let summary = "Choose the leader with the highest score, and the lowest of equal ones";
  let description = [{
    ```mlir
    %y = ds4.winner %leaders, %leader_scores
        : (tensor<?x2xi32>, tensor<?x2xf32>) -> tensor<?x1xi32>
    ```
  }];
  let arguments = (ins Graph_Indices:$leaders, Graph_Floats:$scores);
  let results = (outs Graph_RowTensor:$tokens);
}

def Graph_WeighRunsOp : Graph_PureOp<"weigh_runs", [Graph_Anchor,
                                                    AllTypesMatch<["peaks", "masses"]>]> {
  let summary = "The largest of each run of 32 logits, and the run's sum of `exp(logit - peak)`";
  let description = [{
    ```mlir
    %y, %z = ds4.weigh_runs %x : (tensor<?x64xf32>) -> (tensor<?x2xf32>, tensor<?x2xf32>)
    ```
  }];
  let arguments = (ins Graph_Floats:$logits);
  let results = (outs Graph_Floats:$peaks, Graph_Floats:$masses);
}

def Graph_LikeliestOp : Graph_PureOp<"likeliest", [Graph_Anchor,
                                                   AllTypesMatch<["peaks", "masses"]>]> {
  let summary = "Find a row's likeliest tokens, and their log probabilities";
  let description = [{
    `tokens` has up to 512 columns, in falling order of their logits. Of equal logits, the lowest
    token comes first. `scores` has the log probability of the token `chosen`, and then one for each
    of `tokens`. `peaks` and `masses` come from `ds4.weigh_runs`.

    ```mlir
    %y, %z = ds4.likeliest %x, %peaks, %masses, %chosen
        : (tensor<?x64xf32>, tensor<?x2xf32>, tensor<?x2xf32>, tensor<?x1xi32>)
        -> (tensor<?x5xi32>, tensor<?x6xf32>)
    ```
  }];
  let arguments = (ins Graph_Floats:$logits, Graph_Floats:$peaks, Graph_Floats:$masses,
                       Graph_Indices:$chosen);
  let results = (outs Graph_Indices:$tokens, Graph_Floats:$scores);
}

#endif // DS4_GRAPH_OPS_TD
