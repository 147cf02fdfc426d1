// Tests that the passes keep locations, from the graph to the launches.
// RUN: ds4-opt %s --ds4-placement --ds4-fusion --ds4-planning --mlir-print-debuginfo \
// RUN:   --mlir-print-local-scope | FileCheck %s --implicit-check-not='loc(unknown)'

// CHECK: plan.buffer @w {{.+}} loc("blk.3.attn_q")
// CHECK: plan.kernel
// CHECK: ds4.sum {{.+}} loc("blk.3.attn_norm")
// CHECK: ds4.matmul {{.+}} loc("blk.3.attn_q")
// CHECK-LABEL: func.func @layer_256(
// CHECK: plan.launch @map_sum_pack_r256{{.+}} loc("blk.3.attn_q")
// CHECK: plan.launch @matmul{{.+}} loc("blk.3.attn_q")
// CHECK: plan.launch @map_sum_r256{{.+}} loc("blk.3.attn_q_norm")

!row = tensor<?x64xf32>
!matrix = tensor<64x64xf32, #ds4.encoding<"Q8_0">>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 256, chunk = 32>} {
  plan.device @gpu "gfx1151"
  ds4.weight @w : !matrix

  func.func @layer(%rows: !ds4.rows {ds4.port = "rows"}, %x: !row {ds4.port = "x"})
      -> (!row {ds4.port = "y"}) {
    %h = ds4.normalize %x span 64 eps 0.5 : !row loc("blk.3.attn_norm")
    %w = ds4.get @w : !matrix loc("blk.3.attn_q")
    %q = ds4.matmul %h, %w : !row, !matrix -> !row loc("blk.3.attn_q")
    %y = ds4.normalize %q span 32 eps 0.5 : !row loc("blk.3.attn_q_norm")
    return %y : !row
  }
}
