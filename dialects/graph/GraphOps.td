#ifndef DS4_GRAPH_OPS_TD
#define DS4_GRAPH_OPS_TD

include "dialects/graph/GraphDialect.td"
include "mlir/IR/BuiltinAttributes.td"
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
def Graph_LooksBack : Graph_Trait<"LooksBack">;

class Graph_PureOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat([Pure], traits)> {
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
    : Graph_Op<mnemonic, !listconcat([Pure, SameOperandsAndResultType], traits)> {
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

//===----------------------------------------------------------------------===//
// Globals
//===----------------------------------------------------------------------===//

class Graph_GlobalOp<string mnemonic> : Graph_Op<mnemonic, [Symbol, HasParent<"::mlir::ModuleOp">]>;

def Graph_WeightOp : Graph_GlobalOp<"weight"> {
  let summary = "A tensor of the model's file, by its name there";
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypeAttrOf<AnyTypeOf<[Graph_Matrix, Graph_Vector, Graph_Stack,
                                             Graph_IndexTable]>>:$type);
  let assemblyFormat = "$sym_name attr-dict `:` $type";
}

def Graph_TableOp : Graph_GlobalOp<"table"> {
  let summary = "A small vector that the compiler worked out";
  let arguments = (ins SymbolNameAttr:$sym_name, F64ElementsAttr:$value);
  let assemblyFormat = "$sym_name attr-dict `=` $value";
}

def Graph_StateOp : Graph_GlobalOp<"state"> {
  let summary = "What each sequence keeps between steps";
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graph_State>:$type);
  let assemblyFormat = "$sym_name attr-dict `:` $type";
}

def Graph_GetOp : Graph_Op<"get", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A weight, a table, or a state as it was before this step";
  let arguments = (ins FlatSymbolRefAttr:$global);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$global attr-dict `:` type($result)";
}

def Graph_PutOp : Graph_Op<"put", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Keep a state's last value for the next step";
  let arguments = (ins FlatSymbolRefAttr:$global, Graph_State:$value);
  let assemblyFormat = "$global `,` $value attr-dict `:` qualified(type($value))";
}

def Graph_LayerOp : Graph_Op<"layer"> {
  let summary = "The start of a layer, where the work may pass to another device";
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Composites: what builders write, and --ds4-decompose turns into light ops
//===----------------------------------------------------------------------===//

def Graph_RmsNormOp : Graph_PureOp<"rms_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Scale to unit root mean square, then by a gain";
  let description = [{
    Computes `x * gain / sqrt(mean(x^2) + eps)` over each run of as many values as there are gains:
    the whole row, or each head.
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Vector:$gain, F32Attr:$eps);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `,` $gain `eps` $eps attr-dict `:` type($input) `,` type($gain)";
}

def Graph_NormalizeOp : Graph_PureOp<"normalize", [SameOperandsAndResultType]> {
  let summary = "Scale each run of `span` values to unit root mean square, with no gain";
  let arguments = (ins Graph_Floats:$input, PositiveI64:$span, F32Attr:$eps);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `span` $span `eps` $eps attr-dict `:` type($input)";
}

def Graph_RopeOp : Graph_PureOp<"rope", [AllTypesMatch<["input", "result"]>,
                                         AllTypesMatch<["cos", "sin"]>]> {
  let summary = "Turn the pairs of each head";
  let description = [{
    A head has two values for each angle. Pair `i`, `(a, b)`, becomes
    `(a cos[i] - b sin[i], a sin[i] + b cos[i])`. It is values `2i` and `2i + 1` when pairs are
    `adjacent`, and value `i` of each half of the head for `halves`.

    With a `headSize`, the halves are instead those of each `run` of a head. The last run may be cut
    short, and then has all of its angles. Angles of zero leave part of a head as it is.
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Floats:$cos, Graph_Floats:$sin,
                       Graph_Pairing:$pairing, OptionalAttr<PositiveI64>:$headSize,
                       OptionalAttr<PositiveI64>:$run);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$pairing $input `,` $cos `,` $sin attr-dict `:` type($input) `,` type($cos)";
}

def Graph_SigmoidOp : Graph_ActivationOp<"sigmoid"> { let summary = "`1 / (1 + exp(-x))`"; }

def Graph_SiluOp : Graph_ActivationOp<"silu"> { let summary = "`x / (1 + exp(-x))`"; }

def Graph_GeluOp : Graph_ActivationOp<"gelu"> {
  let summary = "`x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))`";
}

//===----------------------------------------------------------------------===//
// Light ops: with arith and math, what prologues, epilogues and maps are made of
//===----------------------------------------------------------------------===//

def Graph_SplatOp : Graph_Op<"splat", [Pure, Graph_Light, Graph_Gather]> {
  let summary = "One number everywhere";
  let description = [{ `arith.constant` cannot have a dynamic number of rows. }];
  let arguments = (ins F32Attr:$value);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Graph_RemapOp : Graph_PureOp<"remap", [Graph_Light, Graph_Gather]> {
  let summary = "Repeat, slice or reorder columns";
  let description = [{
    Column `c` of the result is column `map(c)` of the input, or with `indices` the column that the
    row's index `map(c)` names. A weight vector or a table serves every row. Layers that differ only in
    a table of indices share their kernels.
  }];
  let arguments = (ins Graph_AnyTensorOf<[Graph_Floats, Graph_Vector, 1DTensorOf<[F64]>]>:$input,
                       Optional<Graph_AnyTensorOf<[Graph_Indices, 1DTensorOf<[F64]>]>>:$indices, AffineMapAttr:$map);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input (`through` $indices^)? `by` $map attr-dict `:` type($input) (`,` type($indices)^)? `->`
    type($result)
  }];
  let hasFolder = 1;
}

def Graph_PickOp : Graph_PureOp<"pick", [Graph_Light, Graph_Gather,
                                         AllTypesMatch<["input", "result"]>]> {
  let summary = "For each row, the row of an earlier step's tensor that it names as its source";
  let arguments = (ins Graph_Floats:$input, Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `,` $rows attr-dict `:` type($input)";
}

def Graph_TokensOp : Graph_PureOp<"tokens", [Graph_Light, Graph_Gather]> {
  let summary = "Each row's token id";
  let arguments = (ins Graph_Rows:$rows);
  let results = (outs Graph_RowTensor:$result);
  let assemblyFormat = "$rows attr-dict `:` type($result)";
}

def Graph_PhaseOp : Graph_PureOp<"phase", [Graph_Light, Graph_Gather]> {
  let summary = "The angles of a row's position";
  let description = [{
    Computes `position * frequencies / divisors` in f64 and reduces it to `[-pi, pi]`. In f32 the
    product would be wrong by hundredths of a radian at a million positions. `lag` is taken off the
    position first.
  }];
  let arguments = (ins Graph_Rows:$rows, 1DTensorOf<[F64]>:$frequencies,
                       Optional<Graph_Vector>:$divisors, DefaultValuedAttr<NaturalI64, "0">:$lag);
  let results = (outs Graph_Floats:$result);
}

def Graph_LookupOp : Graph_PureOp<"lookup", [Graph_Light, Graph_Gather, Graph_Costly]> {
  let summary = "For each row, the row of a matrix that its token selects";
  let arguments = (ins Graph_AnyTensorOf<[Graph_Matrix, Graph_IndexTable]>:$table, Graph_Rows:$rows);
  let results = (outs Graph_RowTensor:$result);
  let assemblyFormat = "$table `,` $rows attr-dict `:` type($table) `->` type($result)";
}

def Graph_MergeSplitsOp : Graph_PureOp<"merge_splits", [Graph_Light, Graph_Gather, Graph_Costly]> {
  let summary = "Finish the softmax that `ds4.split_attention` began";
  let arguments = (ins Graph_Floats:$partials, Graph_SplitsAttr:$splits, PositiveI64:$headSize);
  let results = (outs Graph_Floats:$result);
}

def Graph_ConvolveOp : Graph_PureOp<"convolve", [Graph_Light, Graph_Gather, Graph_Costly,
                                                 Graph_LooksBack]> {
  let summary = "Convolve each column over the positions of a window";
  let description = [{
    `taps` has a window of weights for each column, the oldest position's first. Rows before the start
    of the sequence are zero.
  }];
  let arguments = (ins Graph_Recent:$recent, Graph_Vector:$taps, Graph_Rows:$rows,
                       Variadic<Graph_Floats>:$fresh);
  let results = (outs Graph_Floats:$result);
}

def Graph_PreviousOp : Graph_PureOp<"previous", [Graph_Light, Graph_Gather, Graph_Costly,
                                                 Graph_LooksBack]> {
  let summary = "The row of the position before each row's own, or zeros at position 0";
  let arguments = (ins Graph_Recent:$recent, Graph_Rows:$rows, Variadic<Graph_Floats>:$fresh);
  let results = (outs Graph_Floats:$result);
}

def Graph_PoolOp : Graph_PureOp<"pool", [Graph_Light, Graph_Gather, Graph_Costly, Graph_LooksBack,
                                         AllTypesMatch<["values", "scores"]>]> {
  let summary = "Average the block of positions that a row completes, by a softmax for each column";
  let description = [{
    A block has as many positions as `biases` has rows, and each adds its row to its scores. If the
    window is two blocks, rows are twice as wide as the result: the block gives its second halves, and
    the block before it its first halves. A row that completes no block gives zeros.
  }];
  let arguments = (ins Graph_Recent:$values, Graph_Recent:$scores, Graph_Matrix:$biases,
                       Graph_Rows:$rows, Variadic<Graph_Floats>:$fresh);
  let results = (outs Graph_Floats:$result);
}

def Graph_HadamardOp : Graph_PureOp<"hadamard", [Graph_Light, Graph_Gather, Graph_Costly,
                                                 SameOperandsAndResultType]> {
  let summary = "Multiply each run of `span` values by Sylvester's Hadamard matrix, unscaled";
  let arguments = (ins Graph_Floats:$input, PositiveI64:$span);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `span` $span attr-dict `:` type($input)";
}

def Graph_RoundFp4Op : Graph_ActivationOp<"round_fp4", [Graph_Light, Graph_Gather, Graph_Costly]> {
  let summary = "The values that a cache of `f4E2M1FN` would give back";
  let hasVerifier = 1;
}

def Graph_SoftplusOp : Graph_ActivationOp<"softplus", [Graph_Light, Elementwise]> {
  let summary = "`ln(1 + exp(x))`, accurate at both ends";
}

def Graph_QuarterTurnOp : Graph_PureOp<"quarter_turn", [Graph_Light, SameOperandsAndResultType]> {
  let summary = "Turn each pair `(a, b)` into `(-b, a)`";
  let description = [{
    In each run of `2 * distance` columns, `i` pairs with `i + distance`. With a `period`, runs start
    anew every so many columns, and a column whose partner is cut off pairs with itself.
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$distance,
                       OptionalAttr<PositiveI64>:$period);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `distance` $distance (`period` $period^)? attr-dict `:` type($input)";
  let extraClassDeclaration = [{
    /// No pair straddles a multiple of this.
    int64_t getPairPeriod() { return getPeriod().value_or(2 * getDistance()); }
  }];
}

def Graph_SumOp : Graph_PureOp<"sum", [Graph_Light, SameOperandsAndResultType]> {
  let summary = "Give each value the sum of its run of `span` columns";
  let description = [{
    The result keeps the input's shape, so that fusion sees one width along a whole chain.
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$span);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `span` $span attr-dict `:` type($input)";
}

def Graph_AppendOp : Graph_PureOp<"append", [Graph_Light, Graph_Sink,
                                             AllTypesMatch<["cache", "result"]>]> {
  let summary = "Store each row at its position in its sequence";
  let description = [{
    It works in place, so any other use of `cache` must be by the op that computes `after`. A cache
    with a stride stores only the rows that complete a block.
  }];
  let arguments = (ins Graph_RowTensor:$input, AnyTypeOf<[Graph_Cache, Graph_Recent]>:$cache,
                       Graph_Rows:$rows, Optional<Graph_Floats>:$after);
  let results = (outs AnyTypeOf<[Graph_Cache, Graph_Recent]>:$result);
  let assemblyFormat = [{
    $input `,` $rows `to` $cache (`after` $after^)? attr-dict `:` type($input) `,` type($cache)
    (`,` type($after)^)?
  }];
  let extraClassDeclaration = [{
    /// How many adjacent values it needs at once to store one, or 0 if it takes each by itself.
    int64_t getScaleSpan();
  }];
}

def Graph_PackOp : Graph_PureOp<"pack", [Graph_Light, Graph_Sink]> {
  let summary = "Put a product's input into the form that its kernel reads";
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
    With a stack of matrices, a row has several *slots*, whose results lie side by side. Without a
    `route`, slot `s` takes matrix `s`. With one, it takes matrix `first + step * e`, where `e` is the
    row's choice for that slot. The input is one for all slots, or one for each, side by side.

    One matrix may be cut into `pieces` of its columns. Each is then a slot, which takes that piece of the
    input, and the slots add up to the product.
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
    /// The outputs of one slot.
    int64_t getColumns() { return getWeight().getType().getShape().drop_back().back(); }
    /// How many inputs a row holds: one, or one for each slot.
    int64_t getInputParts() { return widthOf(getInput()) / widthOf(getWeight()) * getPieces(); }
    /// Whether both multiply the same inputs for the same slots, and so can share a launch.
    bool isSiblingOf(MatmulOp other);
  }];
}

def Graph_TopKOp : Graph_PureOp<"top_k", [Graph_Anchor, Graph_Streaming]> {
  let summary = "The columns of each row's largest values, best first; of equals, the lowest";
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Indices:$result);
}

def Graph_SortChoicesOp : Graph_PureOp<"sort_choices", [Graph_Anchor]> {
  let summary = "Gather the slots that chose each expert, so that its weights are read once for many";
  let arguments = (ins Graph_Indices:$choices);
  let results = (outs Graph_Tasks:$result);
}

class Graph_AttentionBase<string mnemonic, list<Trait> traits = []>
    : Graph_PureOp<mnemonic, !listconcat([Graph_Anchor], traits)> {
  dag common = (ins Graph_Floats:$query, Graph_Cache:$keys, Graph_Cache:$values, Graph_Rows:$rows,
                    Variadic<AnyTypeOf<[Graph_Vector, Graph_Cache, Graph_Indices]>>:$extras,
                    F32Attr:$scale);
}

def Graph_AttentionOp : Graph_AttentionBase<"attention", [AllTypesMatch<["query", "result"]>]> {
  let summary = "Causal softmax attention over caches that already hold this step's rows";
  let description = [{
    Consecutive query heads share a cache head. Scores are `scale * q.k`. The `extras` are told apart
    by their types, and each is optional:

    - *sinks*, a vector with one more score for each head, which has no value;
    - *summaries*, a cache with a stride, whose rows are further keys and their own values;
    - a *selection* from `ds4.top_blocks`, which says which of the summaries each row sees.
  }];
  let arguments = common;
  let results = (outs Graph_Floats:$result);
}

def Graph_SplitAttentionOp : Graph_AttentionBase<"split_attention"> {
  let summary = "Attention over each split of the keys, for rows too few to fill a device";
  let description = [{
    For each head and split, the result holds the weighted sum of values, the largest score, the sum
    of the weights and the number of the row's last split.
  }];
  let arguments = !con(common, (ins Graph_SplitsAttr:$splits));
  let results = (outs Graph_Floats:$partials);
}

def Graph_ScoreBlocksOp : Graph_PureOp<"score_blocks", [Graph_Anchor]> {
  let summary = "Score each row of a cache with a stride: the sum over heads of `weight * max(0, q.k)`";
  let arguments = (ins Graph_Floats:$query, Graph_Floats:$weights, Graph_Cache:$keys,
                       Graph_Rows:$rows);
  let results = (outs Graph_Scores:$result);
}

def Graph_TopBlocksOp : Graph_PureOp<"top_blocks", [Graph_Anchor]> {
  let summary = "The blocks with the largest scores, in order; of equals, the lowest";
  let description = [{ A row that has too few blocks takes them all, and zeros follow. }];
  let arguments = (ins Graph_Scores:$scores, Graph_Rows:$rows);
  let results = (outs Graph_Indices:$result);
  let hasVerifier = 0;
}

def Graph_DeltaRuleOp : Graph_PureOp<"delta_rule", [Graph_Anchor, Graph_Streaming,
                                                    AllTypesMatch<["state", "updated"]>,
                                                    AllTypesMatch<["decay", "strength"]>]> {
  let summary = "The gated delta rule";
  let description = [{
    `input` is query heads, as many key heads, and a value head for each head of the state, which uses
    query and key head `j mod` their number. With `k` scaled to unit length, `q` to `1 / sqrt(size)`,
    and `S` zero at position 0, each position computes

        S = exp(decay) * S;  S += k * strength * (v - S'k)';  result = S'q

    It works in place, so it must be the only use of `state`.
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Floats:$decay, Graph_Floats:$strength,
                       Graph_Recurrent:$state, Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result, Graph_Recurrent:$updated);
}

def Graph_SinkhornOp : Graph_PureOp<"sinkhorn", [Graph_Anchor, Graph_Streaming,
                                                 SameOperandsAndResultType]> {
  let summary = "Turn each row, a square matrix of scores, into one whose rows and columns sum to 1";
  let description = [{
    Takes the softmax of each of the matrix's rows and adds `eps`. It then divides the columns by their
    sums plus `eps`, `iterations` times, and between these the rows likewise.
  }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$iterations, F32Attr:$eps);
  let results = (outs Graph_Floats:$result);
}

def Graph_PenalizeOp : Graph_PureOp<"penalize", [Graph_Anchor,
                                                 AllTypesMatch<["logits", "result"]>]> {
  let summary = "Lower the logits of the tokens that a sequence has lately held, and rule others out";
  let description = [{
    Token `t` of a row gets minus infinity if bit `t % 32` of word `t / 32` of its `masks` is set.
    `peaks` is the largest result of each run of 32, which lets `ds4.draw` skip nearly all of them.
  }];
  let arguments = (ins Graph_Floats:$logits, Graph_Indices:$masks, Graph_Cache:$history,
                       Graph_Sampling:$sampling, Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result, Graph_Floats:$peaks);
}

def Graph_DrawOp : Graph_PureOp<"draw", [Graph_Anchor]> {
  let summary = "Choose a token for each row: top-k, top-p, min-p, then temperature";
  let arguments = (ins Graph_Floats:$logits, Graph_Floats:$peaks, Graph_Sampling:$sampling,
                       Graph_Rows:$rows);
  let results = (outs Graph_RowTensor:$tokens);
}

#endif // DS4_GRAPH_OPS_TD
