// Tests --ds4-sort-choices.
// RUN: ds4-opt %s --ds4-sort-choices | FileCheck %s

// A row chooses 2 of 8 experts. The size of a task is a quarter more than an expert's share of the
// choices, rounded up to a power of two.
!row = tensor<?x32xf32>
!stack = tensor<8x16x32xf32, #ds4.encoding<"Q8_0">>
!route = tensor<?x2xi32>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {

plan.device @cpu "cpu"
plan.device @gpu "gfx1031"
plan.device @matrix "gfx1151"
plan.device @h100 "sm_90"

// The size 9 * 2 / 8 * 1.25 is below the minimum, 32.
// CHECK-LABEL: func.func @one_sort_for_a_route(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[TASKS:.+]] = ds4.sort_choices %arg2 {{.+}} !ds4.tasks<2 of 8 by 32>
// CHECK-NEXT: ds4.matmul %arg0, %arg1 by %[[TASKS]]
// CHECK-NEXT: ds4.matmul %{{.+}}, %arg1 by %[[TASKS]]
func.func @one_sort_for_a_route(%x: !row, %w: !stack, %r: !route) attributes {ds4.prefill, ds4.rows = 9} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    %y = ds4.matmul %a, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @a_sort_for_each_route(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: %[[R:.+]] = ds4.sort_choices %arg2
// CHECK-NEXT: ds4.matmul %arg0, %arg1 by %[[R]]
// CHECK-NEXT: %[[S:.+]] = ds4.sort_choices %arg3
// CHECK-NEXT: ds4.matmul %arg0, %arg1 by %[[S]]
func.func @a_sort_for_each_route(%x: !row, %w: !stack, %r: !route, %s: !route) attributes {ds4.prefill, ds4.rows = 32} {
  %stage = plan.stage on @gpu -> !row {
    %a = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    %y = ds4.matmul %x, %w by %s : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// The size 128 * 2 / 8 * 1.25 = 40 rounds up to 64.
// CHECK-LABEL: func.func @size_follows_the_share(
// CHECK: !ds4.tasks<2 of 8 by 64>
func.func @size_follows_the_share(%x: !row, %w: !stack, %r: !route) attributes {ds4.prefill, ds4.rows = 128} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// With 4 experts, the size 128 * 2 / 4 * 1.25 = 80 rounds up to 128.
// CHECK-LABEL: func.func @fused_matrices_are_one_expert(
// CHECK: !ds4.tasks<2 of 4 by 128>
// CHECK-NEXT: ds4.matmul {{.+}} {first = 1 : i64, step = 2 : i64}
func.func @fused_matrices_are_one_expert(%x: !row, %w: !stack, %r: !route) attributes {ds4.prefill, ds4.rows = 128} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w by %r {first = 1, step = 2} : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// The size 512 * 2 / 8 * 1.25 = 160 is above a GPU's maximum, 128.
// CHECK-LABEL: func.func @largest_on_a_gpu(
// CHECK: !ds4.tasks<2 of 8 by 128>
func.func @largest_on_a_gpu(%x: !row, %w: !stack, %r: !route) attributes {ds4.prefill, ds4.rows = 512} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @largest_on_the_cpu(
// CHECK: !ds4.tasks<2 of 8 by 64>
func.func @largest_on_the_cpu(%x: !row, %w: !stack, %r: !route) attributes {ds4.prefill, ds4.rows = 512} {
  %stage = plan.stage on @cpu -> !row {
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @decode_is_not_sorted(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: ds4.matmul %arg0, %arg1 by %arg2
func.func @decode_is_not_sorted(%x: !row, %w: !stack, %r: !route) attributes {ds4.rows = 8} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// With a matrix unit, a task may be as small as one of its tiles.
// CHECK-LABEL: func.func @many_sequences_are_sorted(
// CHECK: !ds4.tasks<2 of 8 by 16>
func.func @many_sequences_are_sorted(%x: !row, %w: !stack, %r: !route) attributes {ds4.rows = 16} {
  %stage = plan.stage on @matrix -> !row {
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// A skinny matmul takes tasks of at most 32 rows.
// CHECK-LABEL: func.func @short_chunks_have_small_tasks(
// CHECK: !ds4.tasks<2 of 8 by 32>
func.func @short_chunks_have_small_tasks(%x: !row, %w: !stack, %r: !route) attributes {ds4.prefill, ds4.rows = 128} {
  %stage = plan.stage on @h100 -> !row {
    %y = ds4.matmul %x, %w by %r : !row, !stack, !route -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @already_sorted(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: ds4.matmul %arg0, %arg1 by %arg2
func.func @already_sorted(%x: !row, %w: !stack, %r: !ds4.tasks<2 of 8 by 32>) attributes {ds4.prefill, ds4.rows = 32} {
  %stage = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w by %r : !row, !stack, !ds4.tasks<2 of 8 by 32> -> !row
    plan.yield %y : !row
  }
  return
}

// CHECK-LABEL: func.func @no_route(
// CHECK-NEXT: plan.stage
// CHECK-NEXT: ds4.matmul %arg0, %arg1 :
func.func @no_route(%x: !row, %w: !stack) attributes {ds4.prefill, ds4.rows = 32} {
  %stage = plan.stage on @gpu -> tensor<?x128xf32> {
    %y = ds4.matmul %x, %w : !row, !stack -> tensor<?x128xf32>
    plan.yield %y : tensor<?x128xf32>
  }
  return
}

// NVIDIA's table does not pad a task beyond 64 rows. An expert's share here is 512 * 2 / 16 = 64.
// CHECK-LABEL: func.func @padding_has_a_bound(
// CHECK: !ds4.tasks<2 of 16 by 64>
// CHECK: !ds4.tasks<2 of 16 by 128>
func.func @padding_has_a_bound(%x: !row, %w: tensor<16x16x32xf32, #ds4.encoding<"Q8_0">>, %r: !route) attributes {ds4.prefill, ds4.rows = 512} {
  %nvidia = plan.stage on @h100 -> !row {
    %y = ds4.matmul %x, %w by %r : !row, tensor<16x16x32xf32, #ds4.encoding<"Q8_0">>, !route -> !row
    plan.yield %y : !row
  }
  %amd = plan.stage on @gpu -> !row {
    %y = ds4.matmul %x, %w by %r : !row, tensor<16x16x32xf32, #ds4.encoding<"Q8_0">>, !route -> !row
    plan.yield %y : !row
  }
  return
}

}
