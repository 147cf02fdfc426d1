// RUN: ds4-opt %s | ds4-opt --mlir-print-local-scope | FileCheck %s
// RUN: ds4-opt %s --mlir-print-op-generic | ds4-opt --mlir-print-local-scope | FileCheck %s
// RUN: ds4-opt %s --emit-bytecode | ds4-opt --mlir-print-local-scope | FileCheck %s

!row = tensor<?x64xf32>
!angles = tensor<?x16xf32>
!vector = tensor<16xf32, #ds4.encoding<"F32">>
!matrix = tensor<96x64xf32, #ds4.encoding<"Q8_0">>
!cache = !ds4.cache<2, 32, f16>
!history = !ds4.cache<1, 1, i32>
#splits = #ds4.splits<most = 4, granule = 64>

// CHECK: ds4.options = #ds4.options<positions = 128, sequences = 2, chunk = 32, exact = true>
module attributes {ds4.options = #ds4.options<positions = 128, sequences = 2, chunk = 32, exact = true>} {

// CHECK: ds4.weight @blk.0.w : tensor<96x64xf32, #ds4.encoding<"Q8_0">>
// CHECK: ds4.table @table = dense<[1.000000e+00, 5.000000e-01]> : tensor<2xf64>
// CHECK: ds4.state @keys : !ds4.cache<2, 32, f16>
ds4.weight @blk.0.w : !matrix
ds4.table @table = dense<[1.0, 0.5]> : tensor<2xf64>
ds4.state @keys : !cache

// CHECK-LABEL: @globals(%arg0: !ds4.rows {ds4.port = "rows"}, %arg1: tensor<?x64xf32>) attributes {ds4.prefill}
func.func @globals(%rows: !ds4.rows {ds4.port = "rows"}, %x: !row) attributes {ds4.prefill} {
  // CHECK: ds4.get @table : tensor<2xf64>
  // CHECK: %[[OLD:.+]] = ds4.get @keys : !ds4.cache<2, 32, f16>
  // CHECK: %[[NEW:.+]] = ds4.append %arg1, %arg0 to %[[OLD]] : tensor<?x64xf32>, !ds4.cache<2, 32, f16>
  // CHECK: ds4.put @keys, %[[NEW]] : !ds4.cache<2, 32, f16>
  %table = ds4.get @table : tensor<2xf64>
  %old = ds4.get @keys : !cache
  %new = ds4.append %x, %rows to %old : !row, !cache
  ds4.put @keys, %new : !cache
  return
}

// CHECK-LABEL: @composites
func.func @composites(%x: !row, %gain: !vector, %cos: !angles, %sin: !angles) {
  // CHECK: ds4.rms_norm %arg0, %arg1 eps 2.500000e-01 : tensor<?x64xf32>, tensor<16xf32, #ds4.encoding<"F32">>
  // CHECK: ds4.rope adjacent %arg0, %arg2, %arg3 : tensor<?x64xf32>, tensor<?x16xf32>
  // CHECK: ds4.rope halves %arg0, %arg2, %arg3
  // CHECK: ds4.silu %arg0 : tensor<?x64xf32>
  %0 = ds4.rms_norm %x, %gain eps 0.25 : !row, !vector
  %1 = ds4.rope adjacent %x, %cos, %sin : !row, !angles
  %2 = ds4.rope halves %x, %cos, %sin : !row, !angles
  %3 = ds4.silu %x : !row
  return
}

// CHECK-LABEL: @gathers
func.func @gathers(%rows: !ds4.rows, %x: !row, %frequencies: tensor<16xf64>, %v: !vector, %w: !matrix) {
  // CHECK: ds4.splat -2.000000e+00 : tensor<?x64xf32>
  // CHECK: ds4.remap %arg1 by affine_map<(d0) -> (d0 * 4 + 3)> : tensor<?x64xf32> -> tensor<?x16xf32>
  // CHECK: ds4.pick %arg1, %arg0 : tensor<?x64xf32>
  // CHECK: ds4.tokens %arg0 : tensor<?x1xi32>
  // CHECK: ds4.phase %arg0, %arg2 : (!ds4.rows, tensor<16xf64>) -> tensor<?x16xf32>
  // CHECK: ds4.phase %arg0, %arg2, %arg3 :
  // CHECK: ds4.lookup %arg4, %arg0 : tensor<96x64xf32, #ds4.encoding<"Q8_0">> -> tensor<?x64xf32>
  %0 = ds4.splat -2.0 : !row
  %1 = ds4.remap %x by affine_map<(c) -> (c * 4 + 3)> : !row -> !angles
  %2 = ds4.pick %x, %rows : !row
  %3 = ds4.tokens %rows : tensor<?x1xi32>
  %4 = ds4.phase %rows, %frequencies : (!ds4.rows, tensor<16xf64>) -> !angles
  %5 = ds4.phase %rows, %frequencies, %v : (!ds4.rows, tensor<16xf64>, !vector) -> !angles
  %6 = ds4.lookup %w, %rows : !matrix -> !row
  return
}

// CHECK-LABEL: @products
func.func @products(%x: !row, %w: !matrix) {
  // CHECK: ds4.quarter_turn %arg0 distance 16 : tensor<?x64xf32>
  // CHECK: ds4.sum %arg0 span 32 : tensor<?x64xf32>
  // CHECK: %[[PACKED:.+]] = ds4.pack %arg0 : tensor<?x64xf32> -> tensor<?x64xf32, #ds4.packed<i8>>
  // CHECK: ds4.matmul %[[PACKED]], %arg1 : tensor<?x64xf32, #ds4.packed<i8>>, tensor<96x64xf32, #ds4.encoding<"Q8_0">> -> tensor<?x96xf32>
  %0 = ds4.quarter_turn %x distance 16 : !row
  %1 = ds4.sum %x span 32 : !row
  %2 = ds4.pack %x : !row -> tensor<?x64xf32, #ds4.packed<i8>>
  %3 = ds4.matmul %2, %w : tensor<?x64xf32, #ds4.packed<i8>>, !matrix -> tensor<?x96xf32>
  return
}

// CHECK-LABEL: @attention
func.func @attention(%q: !row, %k: !cache, %v: !cache, %rows: !ds4.rows) {
  // CHECK: ds4.attention %arg0, %arg1, %arg2, %arg3 {scale = 5.000000e-01 : f32}
  // CHECK: %[[PARTIALS:.+]] = ds4.split_attention %arg0, %arg1, %arg2, %arg3 {scale = 5.000000e-01 : f32, splits = #ds4.splits<most = 4, granule = 64>}
  // CHECK: ds4.merge_splits %[[PARTIALS]], %arg3 {headSize = 32 : i64, splits = #ds4.splits<most = 4, granule = 64>}
  %0 = ds4.attention %q, %k, %v, %rows {scale = 0.5 : f32} : (!row, !cache, !cache, !ds4.rows) -> !row
  %1 = ds4.split_attention %q, %k, %v, %rows {scale = 0.5 : f32, splits = #splits}
      : (!row, !cache, !cache, !ds4.rows) -> tensor<?x288xf32>
  %2 = ds4.merge_splits %1, %rows {headSize = 32, splits = #splits} : (tensor<?x288xf32>, !ds4.rows) -> !row
  return
}

// CHECK-LABEL: @sampler
func.func @sampler(%logits: !row, %history: !history, %sampling: !ds4.sampling, %rows: !ds4.rows) {
  // CHECK: %[[LOWERED:.+]], %[[PEAKS:.+]] = ds4.penalize %arg0, %arg1, %arg2, %arg3 : (tensor<?x64xf32>, !ds4.cache<1, 1, i32>, !ds4.sampling, !ds4.rows)
  // CHECK: ds4.draw %[[LOWERED]], %[[PEAKS]], %arg2, %arg3 : {{.+}} -> tensor<?x1xi32>
  %lowered, %peaks = ds4.penalize %logits, %history, %sampling, %rows
      : (!row, !history, !ds4.sampling, !ds4.rows) -> (!row, tensor<?x2xf32>)
  %tokens = ds4.draw %lowered, %peaks, %sampling, %rows
      : (!row, tensor<?x2xf32>, !ds4.sampling, !ds4.rows) -> tensor<?x1xi32>
  return
}

}
