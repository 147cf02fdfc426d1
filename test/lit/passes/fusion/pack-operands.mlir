// Tests --ds4-pack-operands.
// RUN: ds4-opt %s --ds4-pack-operands | FileCheck %s
// RUN: sed 's/chunk = 32/&, exact = true/' %s | ds4-opt --ds4-pack-operands | FileCheck %s --check-prefix=EXACT

// Exact precision packs as f32 whatever the weights, the rows and the device.
// EXACT-NOT: ds4.pack {{.+}}<{{i8|f16}}
// EXACT-COUNT-17: ds4.pack {{.+}}<f32
// EXACT-NOT: ds4.pack %

!row = tensor<?x32xf32>
!packed = tensor<?x32xf32, #ds4.packed<f32>>
!q8 = tensor<32x32xf32, #ds4.encoding<"Q8_0">>
!q4 = tensor<32x32xf32, #ds4.encoding<"Q4_0">>
!halves = tensor<32x32xf32, #ds4.encoding<"F16">>
!stack = tensor<8x16x32xf32, #ds4.encoding<"Q8_0">>
!route = tensor<?x2xi32>
!long = tensor<?x65536xf32>
!long_q8 = tensor<32x65536xf32, #ds4.encoding<"Q8_0">>
!long_stack = tensor<8x16x65536xf32, #ds4.encoding<"Q8_0">>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {

plan.device @cpu "cpu"
plan.device @gpu "gfx1151"

// CHECK-LABEL: func.func @quantized_decode(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0 : {{.+}} #ds4.packed<i8>>
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
func.func @quantized_decode(%x: !row, %w: !q8) attributes {ds4.rows = 8} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w : !row, !q8 -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @float_decode(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0 : {{.+}} #ds4.packed<f32>>
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
func.func @float_decode(%x: !row, %w: !halves) attributes {ds4.rows = 1} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w : !row, !halves -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @gpu_prefill(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0 : {{.+}} #ds4.packed<f16>>
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
func.func @gpu_prefill(%x: !row, %w: !q8) attributes {ds4.prefill, ds4.rows = 9} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w : !row, !q8 -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @cpu_prefill(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0 : {{.+}} #ds4.packed<i8>>
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
func.func @cpu_prefill(%x: !row, %w: !q8) attributes {ds4.prefill, ds4.rows = 32} {
  %stage = plan.stage on @cpu -> !row {
    %y = ds4.matmul %x, %w : !row, !q8 -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @cpu_float_prefill(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0 : {{.+}} #ds4.packed<f32>>
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
func.func @cpu_float_prefill(%x: !row, %w: !halves) attributes {ds4.prefill, ds4.rows = 32} {
  %stage = plan.stage on @cpu -> !row {
    %y = ds4.matmul %x, %w : !row, !halves -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @one_pack_for_two_formats(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg2
func.func @one_pack_for_two_formats(%x: !row, %v: !q8, %w: !q4) attributes {ds4.rows = 1} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %v : !row, !q8 -> !row
    %y = ds4.matmul %x, %w : !row, !q4 -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @a_pack_for_each_storage(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[BYTES:.+]] = ds4.pack %arg0 {{.+}}<i8>
// CHECK-NEXT: ds4.matmul %[[BYTES]], %arg1
// CHECK-NEXT: %[[FLOATS:.+]] = ds4.pack %arg0 {{.+}}<f32>
// CHECK-NEXT: ds4.matmul %[[FLOATS]], %arg2
func.func @a_pack_for_each_storage(%x: !row, %v: !q8, %w: !halves) attributes {ds4.rows = 1} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %v : !row, !q8 -> !row
    %y = ds4.matmul %x, %w : !row, !halves -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @a_pack_for_each_input(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: ds4.pack %arg0
// CHECK-NEXT: %[[A:.+]] = ds4.matmul
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %[[A]]
// CHECK-NEXT: ds4.matmul %[[PACKED]]
func.func @a_pack_for_each_input(%x: !row, %w: !q8) attributes {ds4.rows = 1} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %w : !row, !q8 -> !row
    %y = ds4.matmul %a, %w : !row, !q8 -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @already_packed(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: ds4.matmul %arg0, %arg1
func.func @already_packed(%x: !packed, %w: !q8) attributes {ds4.rows = 1} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w : !packed, !q8 -> !row
    plan.yield %y : !row
  }
  return
}

// A matmul of the whole row cannot share a pack that is cut into parts.
// CHECK-LABEL: func.func @a_part_for_each_slot(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PARTS:.+]] = ds4.pack %arg0 {{.+}}<i8 parts 2>
// CHECK-NEXT: ds4.matmul %[[PARTS]], %arg1
// CHECK-NEXT: %[[WHOLE:.+]] = ds4.pack %arg0 {{.+}}<i8>
// CHECK-NEXT: ds4.matmul %[[WHOLE]], %arg3
func.func @a_part_for_each_slot(%x: tensor<?x64xf32>, %w: !stack, %r: !route,
    %v: tensor<32x64xf32, #ds4.encoding<"Q8_0">>) attributes {ds4.rows = 8} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %w by %r : tensor<?x64xf32>, !stack, !route -> !row
    %y = ds4.matmul %x, %v : tensor<?x64xf32>, tensor<32x64xf32, #ds4.encoding<"Q8_0">> -> !row
    plan.yield %y : !row
  }
  return
}

// With one pack for each route, each pack can become a prologue.
// CHECK-LABEL: func.func @a_pack_for_each_route_of_one_row(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[DENSE:.+]] = ds4.pack %arg0
// CHECK-NEXT: ds4.matmul %[[DENSE]], %arg1
// CHECK-NEXT: %[[ROUTED:.+]] = ds4.pack %arg0 {{.+}}<i8>
// CHECK-NEXT: ds4.matmul %[[ROUTED]], %arg2 by
// CHECK-NEXT: ds4.matmul %[[ROUTED]], %arg2 by
func.func @a_pack_for_each_route_of_one_row(%x: !row, %v: !q8, %w: !stack, %r: !route) attributes {ds4.rows = 1} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %v : !row, !q8 -> !row
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    %z = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @routes_of_many_rows_share(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0 {{.+}} #ds4.packed<i8 interleaved 8>
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg2 by
func.func @routes_of_many_rows_share(%x: !row, %v: !q8, %w: !stack, %r: !route) attributes {ds4.rows = 256} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %v : !row, !q8 -> !row
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @routes_on_the_cpu_share(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg2 by
func.func @routes_on_the_cpu_share(%x: !row, %v: !q8, %w: !stack, %r: !route) attributes {ds4.rows = 1} {
  %stage = plan.stage on @cpu -> !row {
    %a = ds4.matmul %x, %v : !row, !q8 -> !row
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// A packed row of 65536 values takes 96 KiB, which does not fit in LDS.
// CHECK-LABEL: func.func @routes_of_a_row_too_long_for_lds_share(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[PACKED:.+]] = ds4.pack %arg0
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg1
// CHECK-NEXT: ds4.matmul %[[PACKED]], %arg2 by
func.func @routes_of_a_row_too_long_for_lds_share(%x: !long, %v: !long_q8, %w: !long_stack, %r: !route) attributes {ds4.rows = 1} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %v : !long, !long_q8 -> !row
    %y = ds4.matmul %x, %w by %r : !long, !long_stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

}
