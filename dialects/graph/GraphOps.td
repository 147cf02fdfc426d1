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

class Graph_PureOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat([Pure], traits)> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def PositiveI64 : ConfinedAttr<I64Attr, [IntPositive]>;

//===----------------------------------------------------------------------===//
// Globals
//===----------------------------------------------------------------------===//

class Graph_GlobalOp<string mnemonic> : Graph_Op<mnemonic, [Symbol, HasParent<"::mlir::ModuleOp">]>;

def Graph_WeightOp : Graph_GlobalOp<"weight"> {
  let summary = "A tensor of the model's file, by its name there";
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypeAttrOf<AnyTypeOf<[Graph_Matrix, Graph_Vector]>>:$type);
  let assemblyFormat = "$sym_name attr-dict `:` $type";
}

def Graph_TableOp : Graph_GlobalOp<"table"> {
  let summary = "A small vector that the compiler worked out";
  let arguments = (ins SymbolNameAttr:$sym_name, F64ElementsAttr:$value);
  let assemblyFormat = "$sym_name attr-dict `=` $value";
}

def Graph_StateOp : Graph_GlobalOp<"state"> {
  let summary = "What each sequence keeps between steps";
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graph_Cache>:$type);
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
  let arguments = (ins FlatSymbolRefAttr:$global, Graph_Cache:$value);
  let assemblyFormat = "$global `,` $value attr-dict `:` qualified(type($value))";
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

def Graph_RopeOp : Graph_PureOp<"rope", [AllTypesMatch<["input", "result"]>,
                                         AllTypesMatch<["cos", "sin"]>]> {
  let summary = "Turn the pairs of each head";
  let description = [{
    A head has two values for each angle. Pair `i`, `(a, b)`, becomes
    `(a cos[i] - b sin[i], a sin[i] + b cos[i])`. It is values `2i` and `2i + 1` when pairs are
    `adjacent`, and value `i` of each half of the head for `halves`.
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Floats:$cos, Graph_Floats:$sin,
                       Graph_Pairing:$pairing);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$pairing $input `,` $cos `,` $sin attr-dict `:` type($input) `,` type($cos)";
}

def Graph_SiluOp : Graph_Op<"silu", [Pure, SameOperandsAndResultType]> {
  let summary = "`x / (1 + exp(-x))`";
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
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
    Column `c` of the result is column `map(c)` of the input. A weight vector serves every row.
  }];
  let arguments = (ins AnyTypeOf<[Graph_Floats, Graph_Vector], "", "::mlir::RankedTensorType">:$input,
                       AffineMapAttr:$map);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `by` $map attr-dict `:` type($input) `->` type($result)";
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
    product would be wrong by hundredths of a radian at a million positions.
  }];
  let arguments = (ins Graph_Rows:$rows, 1DTensorOf<[F64]>:$frequencies,
                       Optional<Graph_Vector>:$divisors);
  let results = (outs Graph_Floats:$result);
}

def Graph_LookupOp : Graph_PureOp<"lookup", [Graph_Light, Graph_Gather, Graph_Costly]> {
  let summary = "For each row, the row of a matrix that its token selects";
  let arguments = (ins Graph_Matrix:$table, Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$table `,` $rows attr-dict `:` type($table) `->` type($result)";
}

def Graph_MergeSplitsOp : Graph_PureOp<"merge_splits", [Graph_Light, Graph_Gather, Graph_Costly]> {
  let summary = "Finish the softmax that `ds4.split_attention` began";
  let arguments = (ins Graph_Floats:$partials, Graph_Rows:$rows, Graph_SplitsAttr:$splits,
                       PositiveI64:$headSize);
  let results = (outs Graph_Floats:$result);
}

def Graph_QuarterTurnOp : Graph_PureOp<"quarter_turn", [Graph_Light, SameOperandsAndResultType]> {
  let summary = "Turn each pair `(a, b)` into `(-b, a)`";
  let description = [{ In each run of `2 * distance` columns, `i` pairs with `i + distance`. }];
  let arguments = (ins Graph_Floats:$input, PositiveI64:$distance);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `distance` $distance attr-dict `:` type($input)";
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
  let description = [{ It works in place, so it must be the only use of `cache`. }];
  let arguments = (ins Graph_RowTensor:$input, Graph_Cache:$cache, Graph_Rows:$rows);
  let results = (outs Graph_Cache:$result);
  let assemblyFormat = [{
    $input `,` $rows `to` $cache attr-dict `:` type($input) `,` qualified(type($cache))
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
  let arguments = (ins
      AnyTypeOf<[Graph_Floats, Graph_Packed], "", "::mlir::RankedTensorType">:$input,
      Graph_Matrix:$weight);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input `,` $weight attr-dict `:` type($input) `,` type($weight) `->` type($result)
  }];
}

def Graph_AttentionOp : Graph_PureOp<"attention", [Graph_Anchor,
                                                   AllTypesMatch<["query", "result"]>]> {
  let summary = "Causal softmax attention over caches that already hold this step's rows";
  let description = [{ Consecutive query heads share a cache head. Scores are `scale * q.k`. }];
  let arguments = (ins Graph_Floats:$query, Graph_Cache:$keys, Graph_Cache:$values,
                       Graph_Rows:$rows, F32Attr:$scale);
  let results = (outs Graph_Floats:$result);
}

def Graph_SplitAttentionOp : Graph_PureOp<"split_attention", [Graph_Anchor]> {
  let summary = "Attention over each split of the positions, for rows too few to fill a device";
  let description = [{
    For each head and split, the result holds the weighted sum of values, the largest score and the
    sum of the weights.
  }];
  let arguments = (ins Graph_Floats:$query, Graph_Cache:$keys, Graph_Cache:$values,
                       Graph_Rows:$rows, F32Attr:$scale, Graph_SplitsAttr:$splits);
  let results = (outs Graph_Floats:$partials);
}

def Graph_PenalizeOp : Graph_PureOp<"penalize", [Graph_Anchor,
                                                 AllTypesMatch<["logits", "result"]>]> {
  let summary = "Lower the logits of the tokens that a sequence has lately held";
  let description = [{
    `peaks` is the largest result of each run of 32, which lets `ds4.draw` skip nearly all of them.
  }];
  let arguments = (ins Graph_Floats:$logits, Graph_Cache:$history, Graph_Sampling:$sampling,
                       Graph_Rows:$rows);
  let results = (outs Graph_Floats:$result, Graph_Floats:$peaks);
}

def Graph_DrawOp : Graph_PureOp<"draw", [Graph_Anchor]> {
  let summary = "Choose a token for each row: top-k, top-p, min-p, then temperature";
  let arguments = (ins Graph_Floats:$logits, Graph_Floats:$peaks, Graph_Sampling:$sampling,
                       Graph_Rows:$rows);
  let results = (outs Graph_RowTensor:$tokens);
}

#endif // DS4_GRAPH_OPS_TD
