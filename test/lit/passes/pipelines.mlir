// Tests the three pipelines on a Llama layer, both in one process and through printed IR.
// RUN: ds4-opt %s --ds4-placement --ds4-fusion --ds4-planning -o %t.chained
// RUN: ds4-opt %s --ds4-placement | ds4-opt --ds4-fusion | ds4-opt --ds4-planning -o %t.piped
// RUN: diff %t.chained %t.piped
// RUN: FileCheck %s --input-file %t.chained --implicit-check-not=plan.launch
// RUN: sed 's/budget 1048576/budget 4096/' %s | not ds4-opt --ds4-placement --ds4-fusion --ds4-planning 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SMALL

// SMALL: ends past the 4096 bytes of @gpu

// With one row, a matmul packs its own input unless that needs a costly op.
// CHECK-LABEL: func.func @layer_1(
// CHECK: plan.launch @matmul_q8_0_192x64_r1(
// CHECK: plan.launch @split_attention_r1(
// CHECK: plan.launch @map_merge_splits_pack_r1(
// CHECK: plan.launch @matmul_q8_0_64x64_r1(
// CHECK: plan.launch @matmul_q8_0_256x64_r1(
// CHECK: plan.launch @matmul_q8_0_64x128_r1(

// These matmuls are so narrow that they do the same for each of eight rows.
// CHECK-LABEL: func.func @layer_8(
// CHECK: plan.launch @matmul_q8_0_192x64_r8(
// CHECK: plan.launch @split_attention_r8(
// CHECK: plan.launch @map_merge_splits_pack_r8(
// CHECK: plan.launch @matmul_q8_0_64x64_r8(
// CHECK: plan.launch @matmul_q8_0_256x64_r8(
// CHECK: plan.launch @matmul_q8_0_64x128_r8(

// CHECK-LABEL: func.func @layer_16(
// CHECK: plan.launch @map_sum_pack_r16(
// CHECK: plan.launch @matmul_q8_0_192x64_r16(
// CHECK: plan.launch @split_attention_r16(
// CHECK: plan.launch @map_merge_splits_pack_r16(
// CHECK: plan.launch @matmul_q8_0_64x64_r16(
// CHECK: plan.launch @map_sum_pack_r16(
// CHECK: plan.launch @matmul_q8_0_256x64_r16(
// CHECK: plan.launch @map_pack_r16(
// CHECK: plan.launch @matmul_q8_0_64x128_r16(

// CHECK-LABEL: func.func @layer_32(
// CHECK: plan.launch @map_sum_pack_r32(
// CHECK: plan.launch @matmul_q8_0_192x64_r32(
// CHECK: plan.launch @split_attention_r32(
// CHECK: plan.launch @map_merge_splits_pack_r32(
// CHECK: plan.launch @matmul_q8_0_64x64_r32(
// CHECK: plan.launch @map_sum_pack_r32(
// CHECK: plan.launch @matmul_q8_0_256x64_r32(
// CHECK: plan.launch @map_pack_r32(
// CHECK: plan.launch @matmul_q8_0_64x128_r32(

!row = tensor<?x64xf32>
!wide = tensor<?x128xf32>
!angles = tensor<?x16xf32>
!gain = tensor<64xf32, #ds4.encoding<"F32">>
!square = tensor<64x64xf32, #ds4.encoding<"Q8_0">>
!up = tensor<128x64xf32, #ds4.encoding<"Q8_0">>
!down = tensor<64x128xf32, #ds4.encoding<"Q8_0">>
!cache = !ds4.cache<2, 32, f16>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {
  plan.device @gpu "gfx1151" budget 1048576
  ds4.weight @gain : !gain
  ds4.weight @square : !square
  ds4.weight @up : !up
  ds4.weight @down : !down
  ds4.state @keys : !cache
  ds4.state @values : !cache

  func.func @layer(%rows: !ds4.rows {ds4.port = "rows"}, %x: !row {ds4.port = "x"},
                   %cos: !angles {ds4.port = "cos"}, %sin: !angles {ds4.port = "sin"})
      -> (!row {ds4.port = "y"}) attributes {ds4.prefill} {
    %gain = ds4.get @gain : !gain
    %square = ds4.get @square : !square
    %up = ds4.get @up : !up
    %down = ds4.get @down : !down
    %old_keys = ds4.get @keys : !cache
    %old_values = ds4.get @values : !cache

    %h = ds4.rms_norm %x, %gain eps 1.0e-5 : !row, !gain
    %q = ds4.matmul %h, %square : !row, !square -> !row
    %k = ds4.matmul %h, %square : !row, !square -> !row
    %v = ds4.matmul %h, %square : !row, !square -> !row
    %turned_q = ds4.rope halves %q, %cos, %sin : !row, !angles
    %turned_k = ds4.rope halves %k, %cos, %sin : !row, !angles
    %keys = ds4.append %turned_k, %rows to %old_keys : !row, !cache
    %values = ds4.append %v, %rows to %old_values : !row, !cache
    ds4.put @keys, %keys : !cache
    ds4.put @values, %values : !cache
    %mixed = ds4.attention %turned_q over %keys, %values at %rows {scale = 0.25 : f32}
        : (!row, !cache, !cache, !ds4.rows) -> !row
    %attended = ds4.matmul %mixed, %square : !row, !square -> !row
    %residual = arith.addf %x, %attended : !row

    %normed = ds4.rms_norm %residual, %gain eps 1.0e-5 : !row, !gain
    %gate = ds4.matmul %normed, %up : !row, !up -> !wide
    %opened = ds4.silu %gate : !wide
    %value = ds4.matmul %normed, %up : !row, !up -> !wide
    %gated = arith.mulf %opened, %value : !wide
    %fed = ds4.matmul %gated, %down : !wide, !down -> !row
    %y = arith.addf %residual, %fed : !row
    return %y : !row
  }
}
