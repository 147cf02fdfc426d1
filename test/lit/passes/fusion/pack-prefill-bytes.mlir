// Tests where --ds4-pack-operands gives a GPU's prefill 8-bit inputs.
// RUN: ds4-opt %s --ds4-pack-operands | FileCheck %s

!row = tensor<?x256xf32>
!one_scale = tensor<256x256xf32, #ds4.encoding<"Q4_K">>
!two_scales = tensor<256x256xf32, #ds4.encoding<"Q6_K">>
!halves = tensor<256x256xf32, #ds4.encoding<"F16">>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {

plan.device @mi50 "gfx906"
plan.device @halo "gfx1151"
plan.device @mi300 "gfx942"

// CHECK-LABEL: func.func @dot_instructions(
// CHECK: ds4.pack {{.+}} #ds4.packed<i8>>
// CHECK-NOT: ds4.pack %
func.func @dot_instructions(%x: !row, %w0: !two_scales) attributes {ds4.prefill, ds4.rows = 512} {
  %stage = plan.stage on @mi50 -> !row {
    %y0 = ds4.matmul %x, %w0 : !row, !two_scales -> !row
    plan.yield %y0 : !row
  }
  return
}

// CHECK-LABEL: func.func @float_weights_keep_halves(
// CHECK: ds4.pack {{.+}} #ds4.packed<i8>>
// CHECK: ds4.pack {{.+}} #ds4.packed<f16>>
// CHECK-NOT: ds4.pack %
func.func @float_weights_keep_halves(%x: !row, %w0: !one_scale, %w1: !halves) attributes {ds4.prefill, ds4.rows = 512} {
  %stage:2 = plan.stage on @mi50 -> !row, !row {
    %y0 = ds4.matmul %x, %w0 : !row, !one_scale -> !row
    %y1 = ds4.matmul %x, %w1 : !row, !halves -> !row
    plan.yield %y0, %y1 : !row, !row
  }
  return
}

// CHECK-LABEL: func.func @gfx11_gains_nothing(
// CHECK: ds4.pack {{.+}} #ds4.packed<f16>>
// CHECK-NOT: ds4.pack %
func.func @gfx11_gains_nothing(%x: !row, %w0: !one_scale) attributes {ds4.prefill, ds4.rows = 512} {
  %stage = plan.stage on @halo -> !row {
    %y0 = ds4.matmul %x, %w0 : !row, !one_scale -> !row
    plan.yield %y0 : !row
  }
  return
}

// CHECK-LABEL: func.func @cdna_with_two_scales(
// CHECK: ds4.pack {{.+}} #ds4.packed<f16>>
// CHECK-NOT: ds4.pack %
func.func @cdna_with_two_scales(%x: !row, %w0: !two_scales) attributes {ds4.prefill, ds4.rows = 512} {
  %stage = plan.stage on @mi300 -> !row {
    %y0 = ds4.matmul %x, %w0 : !row, !two_scales -> !row
    plan.yield %y0 : !row
  }
  return
}

// CHECK-LABEL: func.func @most_columns_decide(
// CHECK: ds4.pack {{.+}} #ds4.packed<i8>>
// CHECK-NOT: ds4.pack %
func.func @most_columns_decide(%x: !row, %w0: !one_scale, %w1: !one_scale, %w2: !two_scales) attributes {ds4.prefill, ds4.rows = 512} {
  %stage:3 = plan.stage on @mi300 -> !row, !row, !row {
    %y0 = ds4.matmul %x, %w0 : !row, !one_scale -> !row
    %y1 = ds4.matmul %x, %w1 : !row, !one_scale -> !row
    %y2 = ds4.matmul %x, %w2 : !row, !two_scales -> !row
    plan.yield %y0, %y1, %y2 : !row, !row, !row
  }
  return
}

}
