// Tests --ds4-prefetch-weights, and how its copies are planned and verified.
// RUN: ds4-opt %s --ds4-place --ds4-bound-inputs --ds4-fusion --ds4-planning -o %t
// RUN: FileCheck %s --input-file %t

// Each fetch is followed by a launch that packs the input, and then by its matmul. Two matrices are
// held at a time, so @b starts with the first launch, and @c once @a has been used.
// CHECK: plan.copy_weight @a into %{{[0-9]+$}}
// CHECK: plan.copy_weight @b into %{{.+}} ahead 2
// CHECK: plan.copy_weight @c into %{{.+}} ahead 2

// @c shares its memory with @a, so it may not start a launch earlier, unless it is planned again.
// RUN: sed '/copy_weight @c/s/ahead 2/ahead 3/' %t | not ds4-opt --ds4-verify-plan 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: reads a buffer that was never written, or has been overwritten
// RUN: sed '/copy_weight @c/s/ahead 2/ahead 3/' %t | ds4-opt --ds4-plan-buffers --ds4-verify-plan
// RUN: sed '/copy_weight @b/s/ahead 2/ahead 3/' %t | not ds4-opt --ds4-verify-plan 2>&1 | FileCheck %s --check-prefix=FIRST
// FIRST: is 3 launches ahead, but only 2 come before it

// RUN: sed 's/prefetch_weights = true/prefetch_weights = false/' %s | ds4-opt --ds4-place --ds4-bound-inputs --ds4-fusion --ds4-planning | FileCheck %s --check-prefix=OFF --implicit-check-not=ahead
// OFF-COUNT-3: plan.copy_weight

!row = tensor<?x256xf32>
!square = tensor<256x256xf32, #ds4.encoding<"F32">>
!streamed = tensor<256x256xf32, #ds4.encoding<"F32" streamed = true>>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>,
                   ds4.placement = {prefetch_weights = true}} {
  plan.device @cpu "cpu"
  plan.device @gpu "gfx1151"
  ds4.weight @table : !square
  ds4.weight @a : !square
  ds4.weight @b : !square
  ds4.weight @c : !square
  func.func @f(%rows: !ds4.rows {ds4.port = "rows"}) -> (!row {ds4.port = "z"})
      attributes {ds4.entry = "f", ds4.prefill, ds4.rows = 32} {
    %table = ds4.get @table : !square
    %a = ds4.get @a : !square
    %b = ds4.get @b : !square
    %c = ds4.get @c : !square
    %w = ds4.lookup %table, %rows {plan.on = @cpu} : !square -> !row
    %fa = plan.fetch %a from @cpu {plan.on = @gpu} : !square -> !streamed
    %x = ds4.matmul %w, %fa {plan.on = @gpu} : !row, !streamed -> !row
    %fb = plan.fetch %b from @cpu {plan.on = @gpu} : !square -> !streamed
    %y = ds4.matmul %x, %fb {plan.on = @gpu} : !row, !streamed -> !row
    %fc = plan.fetch %c from @cpu {plan.on = @gpu} : !square -> !streamed
    %z = ds4.matmul %y, %fc {plan.on = @gpu} : !row, !streamed -> !row
    return %z : !row
  }
}
