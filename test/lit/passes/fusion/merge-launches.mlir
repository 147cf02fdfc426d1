// Tests --ds4-merge-launches.
// RUN: ds4-opt %s --ds4-place --ds4-pack-operands --ds4-fuse-products --ds4-fuse-maps --ds4-fuse-prologues --ds4-merge-launches | FileCheck %s --implicit-check-not=plan.dispatch

!row = tensor<?x128xf32>
!best = tensor<?x2xi32>
!bytes = tensor<128x128xf32, #ds4.encoding<"Q8_0">>
!halves = tensor<128x128xf32, #ds4.encoding<"F16">>
!long = tensor<?x8192xf32>
!flat = tensor<128x8192xf32, #ds4.encoding<"F16">>
!cache = !ds4.cache<1, 128, f16>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {
  plan.device @gpu "gfx1151"

  // CHECK-LABEL: @two_chains_go_side_by_side
  // CHECK: plan.dispatch
  // CHECK-COUNT-2: ds4.matmul
  // CHECK: plan.dispatch
  // CHECK: ds4.top_k
  // CHECK: ds4.matmul
  func.func @two_chains_go_side_by_side(%x: !row, %router: !halves, %w: !bytes) -> (!best, !row)
      attributes {ds4.rows = 1} {
    %scores = ds4.matmul %x, %router : !row, !halves -> !row
    %best = ds4.top_k %scores : (!row) -> !best
    %up = ds4.matmul %x, %w : !row, !bytes -> !row
    %down = ds4.matmul %up, %w : !row, !bytes -> !row
    return %best, %down : !best, !row
  }

  // Each matmul holds an input of 32 KiB in LDS.
  // CHECK-LABEL: @too_much_lds
  // CHECK-COUNT-2: plan.dispatch
  func.func @too_much_lds(%a: !long, %b: !long, %w: !flat) -> (!row, !row) attributes {ds4.rows = 1} {
    %first = ds4.matmul %a, %w : !long, !flat -> !row
    %second = ds4.matmul %b, %w : !long, !flat -> !row
    return %first, %second : !row, !row
  }

  // CHECK-LABEL: @attention_has_its_own_block_size
  // CHECK-COUNT-2: plan.dispatch
  func.func @attention_has_its_own_block_size(%x: !row, %cache: !cache, %rows: !ds4.rows) -> (!row, !row)
      attributes {ds4.rows = 1} {
    %attended = ds4.attention %x over %cache, %cache at %rows {scale = 1.0 : f32} : (!row, !cache, !cache, !ds4.rows) -> !row
    %e = math.exp %x : !row
    return %attended, %e : !row, !row
  }

  // CHECK-LABEL: @eight_rows
  // CHECK: plan.dispatch
  // CHECK-NOT: plan.dispatch
  func.func @eight_rows(%x: !row) -> (!best, !row) attributes {ds4.rows = 8} {
    %best = ds4.top_k %x : (!row) -> !best
    %e = math.exp %x : !row
    return %best, %e : !best, !row
  }

  // CHECK-LABEL: @sixteen_rows
  // CHECK-COUNT-2: plan.dispatch
  func.func @sixteen_rows(%x: !row) -> (!best, !row) attributes {ds4.rows = 16} {
    %best = ds4.top_k %x : (!row) -> !best
    %e = math.exp %x : !row
    return %best, %e : !best, !row
  }
}
