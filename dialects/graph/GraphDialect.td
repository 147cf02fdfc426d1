#ifndef DS4_GRAPH_DIALECT_TD
#define DS4_GRAPH_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Graph_Dialect : Dialect {
  let name = "ds4";
  let cppNamespace = "::ds4::graph";
  let summary = "A model's mathematics";
  let description = [{
    Values are `tensor<?xNxf32>`: one row for each token of a step. The number of rows is the only
    dynamic dimension. Element-wise work is upstream `arith` and `math` on those tensors.

    Each function is an entry point. Its one `!ds4.rows` argument says how many rows there are, and
    its arguments and results carry a `ds4.port` name by which the runtime finds them. A function
    marked `ds4.prefill` also takes prefill chunks. `--ds4-specialize-entries` makes a copy for each
    bound on the rows, marked with `ds4.entry` and `ds4.rows`.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

class Graph_Attr<string name, string keyword> : AttrDef<Graph_Dialect, name> {
  let mnemonic = keyword;
}

def Graph_EncodingAttr : Graph_Attr<"Encoding", "encoding"> {
  let summary = "How a weight is stored: the encoding of its tensor type";
  let description = [{ A `streamed` matrix is on a GPU, but in the CPU's layout: see `plan.fetch`. }];
  let parameters = (ins StringRefParameter<"the name of a ggml type">:$format,
                        DefaultValuedParameter<"bool", "false">:$streamed);
  let assemblyFormat = "`<` $format (`streamed` `=` $streamed^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{ const ::ds4::WeightType &getWeightType() const; }];
}

def Graph_IndicesAttr : Graph_Attr<"Indices", "indices"> {
  let summary = "The encoding of a weight that holds indexes, each below `limit`";
  let parameters = (ins "int64_t":$limit);
  let assemblyFormat = "`<` $limit `>`";
}

def Graph_PackedAttr : Graph_Attr<"Packed", "packed"> {
  let summary = "How a product's input is stored: the encoding of its tensor type";
  let description = [{
    `i8` is groups of 32 codes with a scale and sums, `f16` is halves with one scale for the row, and
    `f32` is the values themselves. Rows are padded with zeros. A row that feeds several matrices of
    a stack is cut into `parts`, each packed as a row of its own.
  }];
  let parameters = (ins "::mlir::Type":$storage, DefaultValuedParameter<"int64_t", "1">:$parts);
  let assemblyFormat = "`<` $storage (`parts` $parts^)? `>`";
  let genVerifyDecl = 1;
}

def Graph_OptionsAttr : Graph_Attr<"Options", "options"> {
  let summary = "What a module is compiled for, as its `ds4.options` attribute";
  let description = [{
    `positions` is the context of each sequence, `chunk` bounds a prefill step, and `maxInputs` bounds
    the copies that a stage takes from other devices. With `drafts`, steps of a few rows are common.
  }];
  let parameters = (ins "int64_t":$positions, "int64_t":$sequences, "int64_t":$chunk,
                        DefaultValuedParameter<"bool", "false">:$exact,
                        DefaultValuedParameter<"int64_t", "8">:$maxInputs,
                        DefaultValuedParameter<"bool", "false">:$drafts);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Graph_SplitsAttr : Graph_Attr<"Splits", "splits"> {
  let summary = "How attention divides the keys that a row sees";
  let description = [{
    Into at most `most` runs of equal length, a multiple of `granule`. The division follows from the
    row's own position, so the rows beside it cannot change its result.
  }];
  let parameters = (ins "int64_t":$most, "int64_t":$granule);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Graph_Pairing : I32EnumAttr<"Pairing", "which values of a head turn together", [
    I32EnumAttrCase<"Adjacent", 0, "adjacent">, I32EnumAttrCase<"Halves", 1, "halves">]> {
  let cppNamespace = "::ds4::graph";
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

class Graph_Type<string name, string keyword> : TypeDef<Graph_Dialect, name> {
  let mnemonic = keyword;
}

def Graph_Rows : Graph_Type<"Rows", "rows"> {
  let summary = "the token, position and sequence of each row of a step";
}

def Graph_Sampling : Graph_Type<"Sampling", "sampling"> {
  let summary = "the sampling parameters of each sequence";
}

def Graph_Cache : Graph_Type<"Cache", "cache"> {
  let summary = "state that grows by one row for each position of each sequence";
  let description = [{
    With a `window` it is a ring, whose readers see only that many positions, their own included. With
    a `stride` it has one row for each whole block of that many positions. Readers of a ring from
    position `start` on see no row before it.

    Rows of `f8E4M3FN` have a power of two as the scale of each 64 values, but keep their last `halves`
    values in f16. Rows of `f4E2M1FN` have one for each 32. Rows of `i8` and `i4` hold the values of
    ggml's Q8_0 and Q4_0, with an f16 scale for each 32, or for each 16 if 32 do not divide a head.
  }];
  let parameters = (ins "int64_t":$heads, "int64_t":$headSize, "::mlir::Type":$elementType,
                        DefaultValuedParameter<"int64_t", "0">:$window,
                        DefaultValuedParameter<"int64_t", "1">:$stride,
                        DefaultValuedParameter<"int64_t", "0">:$halves,
                        DefaultValuedParameter<"int64_t", "0">:$start);
  let builders = [TypeBuilder<(ins "int64_t":$heads, "int64_t":$headSize, "::mlir::Type":$element), [{
    return $_get($_ctxt, heads, headSize, element, 0, 1, 0, 0);
  }]>];
  let assemblyFormat = [{
    `<` $heads `,` $headSize `,` $elementType (`window` $window^)? (`stride` $stride^)?
    (`halves` $halves^)? (`start` $start^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// How many values share a scale, or 0 if they have none.
    int64_t getScaleSpan() const;
  }];
}

def Graph_Recent : Graph_Type<"Recent", "recent"> {
  let summary = "state that holds the f32 rows of a sequence's last `window` positions";
  let description = [{
    Unlike a cache's ring, it has no room for a prefill chunk: see `--ds4-defer-appends`.
  }];
  let parameters = (ins "int64_t":$width, "int64_t":$window);
  let assemblyFormat = "`<` $width `window` $window `>`";
  let genVerifyDecl = 1;
}

def Graph_Recurrent : Graph_Type<"Recurrent", "recurrent"> {
  let summary = "state that is a square f32 matrix for each head, which every position rewrites";
  let parameters = (ins "int64_t":$heads, "int64_t":$headSize);
  let assemblyFormat = "`<` $heads `,` $headSize `>`";
  let genVerifyDecl = 1;
}

def Graph_Scores : Graph_Type<"Scores", "scores"> {
  let summary = "for each row of a step, an f32 for each whole block of `stride` positions so far";
  let parameters = (ins "int64_t":$stride);
  let assemblyFormat = "`<` $stride `>`";
  let genVerifyDecl = 1;
}

def Graph_Tasks : Graph_Type<"Tasks", "tasks"> {
  let summary = "a step's choices of `slots` among `experts`, in tasks of up to `size` for one expert";
  let parameters = (ins "int64_t":$slots, "int64_t":$experts, "int64_t":$size);
  let assemblyFormat = "`<` $slots `of` $experts `by` $size `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// How many tasks that many rows can make.
    int64_t getMostTasks(int64_t rows) const;
  }];
}

class Graph_Constraint<string predicate, string summary>
    : Type<CPred<"::ds4::graph::" # predicate>, summary, "::mlir::RankedTensorType">;

def Graph_RowTensor : Graph_Constraint<"isRowTensor($_self)", "tensor with a row for each token">;
def Graph_Floats : Graph_Constraint<"isFloatRows($_self)", "f32 tensor with a row for each token">;
def Graph_Packed : Graph_Constraint<"isPackedRows($_self)", "packed tensor">;
def Graph_Matrix : Graph_Constraint<"isWeight($_self, 2)", "weight matrix">;
def Graph_Stack : Graph_Constraint<"isWeight($_self, 3)", "stack of weight matrices">;
def Graph_Indices : Graph_Constraint<"isIndexRows($_self)", "i32 tensor with a row for each token">;
def Graph_IndexTable : Graph_Constraint<"isIndexTable($_self)", "weight matrix of indexes">;
def Graph_Vector : Graph_Constraint<"isWeight($_self, 1)", "weight vector">;

class Graph_AnyTensorOf<list<Type> types> : AnyTypeOf<types, "", "::mlir::RankedTensorType">;

def Graph_State : AnyTypeOf<[Graph_Cache, Graph_Recent, Graph_Recurrent]>;

#endif // DS4_GRAPH_DIALECT_TD
