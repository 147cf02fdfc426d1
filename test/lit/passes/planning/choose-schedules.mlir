// The pass chooses a template and a tile from the target's table, and completes what is given.
// RUN: ds4-opt %s --split-input-file --ds4-choose-schedules --ds4-verify-plan | FileCheck %s
// RUN: ds4-opt %s --split-input-file --ds4-choose-schedules -o %t.once
// RUN: ds4-opt %t.once --split-input-file --ds4-choose-schedules | diff %t.once -

!bytes = tensor<?x4096xf32, #ds4.packed<i8>>
!halves = tensor<?x4096xf32, #ds4.packed<f16>>
!row = tensor<?x4096xf32>
!matrix = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  // The matrix has 128 strips. A Strix Halo holds 20 x 4 blocks, so each takes 2 strips. LDS is the
  // input (128 groups of 48 bytes), 1,024 bytes for each strip, and 256 for reductions.
  // CHECK-LABEL: plan.kernel @halo_decode
  // CHECK: ds4.pack {{.*}} #plan.schedule<prologue lanes = 256, span = 4096, run = 8>
  // CHECK: ds4.matmul {{.*}} #plan.schedule<mat_vec threads = 256, rows = 1, strips = 2, shares = 1, panels = 1, stagesInput = 1, stagesCodebooks = 0, resident = 4, padding = 0, blocks = 64, lds = 8448>
  plan.kernel @halo_decode for "gfx1151" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !row, %w: !matrix):
    %packed = ds4.pack %x : !row -> !bytes
    %y = ds4.matmul %packed, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }

  // An H100 has more units than the matrix has strips, and its table has larger blocks.
  // CHECK-LABEL: plan.kernel @h100_decode
  // CHECK: #plan.schedule<mat_vec threads = 512, rows = 1, strips = 1, {{.*}} resident = 1, blocks = 128, lds = 8448>
  plan.kernel @h100_decode for "sm_90" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }

  // With 8 rows and one round of blocks, a lane takes two panels and so the block has half the threads.
  // CHECK-LABEL: plan.kernel @h100_batch
  // CHECK: #plan.schedule<mat_vec threads = 256, rows = 8, strips = 1, shares = 1, panels = 2, stagesInput = 0, {{.*}} resident = 1, blocks = 128, lds = 16640>
  plan.kernel @h100_batch for "sm_90" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }

  // There are 4 tiles of rows by 32 of strips. LDS holds 128 + 128 rows of 128 + 16 bytes.
  // CHECK-LABEL: plan.kernel @prefill
  // CHECK: #plan.schedule<mat_mul threads = 256, rows = 128, strips = 4, depth = 64, rowWaves = 2, resident = 2, blocks = 128, lds = 36864>
  plan.kernel @prefill for "sm_90" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !halves, %w: !matrix):
    %y = ds4.matmul %x, %w : !halves, !matrix -> !row
    plan.yield %y : !row
  }

  // With 128 rows, 128 blocks would fill 3.2 rounds of 20 x 2, or 2.1 of 20 x 3. With 96 there are
  // 6 x 32, in 4.8 rounds. The padding brings the block's LDS to half of the unit's 128 KiB.
  // CHECK-LABEL: plan.kernel @last_round
  // CHECK: #plan.schedule<mat_mul threads = 256, rows = 96, strips = 4, depth = 64, rowWaves = 2, resident = 2, padding = 33280, blocks = 192, lds = 32256>
  plan.kernel @last_round for "gfx1151" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !halves, %w: !matrix):
    %y = ds4.matmul %x, %w : !halves, !matrix -> !row
    plan.yield %y : !row
  }

  // One round of 32 x 4 needs no padding. LDS holds 128 + 128 rows of 2 groups of 48 bytes, plus 16.
  // CHECK-LABEL: plan.kernel @one_round_of_bytes
  // CHECK: #plan.schedule<mat_mul threads = 256, rows = 128, strips = 4, depth = 64, rowWaves = 4, resident = 4, padding = 0, blocks = 128, lds = 28672>
  plan.kernel @one_round_of_bytes for "gfx1201" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }

  // An MI300X has 304 units for these 128 strips, so two blocks share each strip.
  // CHECK-LABEL: plan.kernel @many_units
  // CHECK: #plan.schedule<mat_vec threads = 512, rows = 1, strips = 1, shares = 2, {{.*}} blocks = 256,
  plan.kernel @many_units for "gfx942" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }

  // Columns that are 8 apart are in different halves of a panel, so no blocks can share it.
  // CHECK-LABEL: plan.kernel @pairs_across_a_panel
  // CHECK: #plan.schedule<mat_vec {{.*}} shares = 1, {{.*}} blocks = 128,
  plan.kernel @pairs_across_a_panel for "gfx942" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    %z = ds4.quarter_turn %y distance 8 : !row
    plan.yield %z : !row
  }

  // A given parameter stays, and the grid and the LDS follow from it.
  // CHECK-LABEL: plan.kernel @by_hand
  // CHECK: #plan.schedule<mat_mul threads = 256, rows = 64, strips = 4, depth = 64, rowWaves = 2, resident = 2, blocks = 256, lds = 27648>
  plan.kernel @by_hand for "sm_90" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !halves, %w: !matrix):
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_mul rows = 64>} : !halves, !matrix -> !row
    plan.yield %y : !row
  }

  // The CPU has a table too, and no LDS.
  // CHECK-LABEL: plan.kernel @cpu
  // CHECK: #plan.schedule<cpu_mat_mul threads = 1, rows = 64, strips = 4, blocks = 256>
  plan.kernel @cpu for "cpu" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }

  // A wave takes 32 x 8 columns, and a block of four waves takes 4 of the 8 x 16 spans. A sum over
  // the whole row takes a whole block, of the size that a matmul's prologue would have.
  // CHECK-LABEL: plan.kernel @map
  // CHECK: #plan.schedule<map threads = 128, lanes = 32, span = 256, run = 8, spans = 4, resident = 4, blocks = 32, lds = 256>
  // CHECK-LABEL: plan.kernel @sum
  // CHECK: #plan.schedule<map threads = 256, lanes = 256, span = 4096, run = 8, spans = 1, resident = 2, blocks = 8, lds = 256>
  plan.kernel @map for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !row):
    %y = arith.mulf %x, %x : !row
    plan.yield %y : !row
  }
  plan.kernel @sum for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !row):
    %y = ds4.sum %x span 4096 : !row
    plan.yield %y : !row
  }

  // Parts that share a launch have one block size, and the part that reads the most weights is last.
  // CHECK-LABEL: plan.kernel @shared
  // CHECK: #plan.schedule<mat_vec threads = 256, {{.*}} order = 1, blocks = 64,
  // CHECK: #plan.schedule<map threads = 256, {{.*}} spans = 8, resident = 5, order = 0, blocks = 2,
  plan.kernel @shared for "gfx1151" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix, %other: !row):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    %z = arith.mulf %other, %other : !row
    plan.yield %y, %z : !row, !row
  }
}

// -----

!bytes = tensor<?x4096xf32, #ds4.packed<i8>>
!row = tensor<?x4096xf32>
!matrix = tensor<4096x4096xf32, #ds4.encoding<"IQ2_S">>

// A tuning replaces the table of one target and then amends it. With 20 x 2 blocks, each takes 4
// strips, of 2,048 bytes for NVIDIA's 512 threads. This format has a codebook of 4,096 bytes.
module attributes {
  ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>,
  plan.tuning = [#plan.tuning<target = "gfx1151", table = "sm_90", settings = {decodeBlocksPerUnit = 2}>]
} {
  // CHECK-LABEL: plan.kernel @tuned
  // CHECK: #plan.schedule<mat_vec threads = 512, rows = 1, strips = 4, shares = 1, panels = 1, stagesInput = 1, stagesCodebooks = 1, resident = 1, blocks = 32, lds = 18688>
  plan.kernel @tuned for "gfx1151" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }

  // CHECK-LABEL: plan.kernel @another_target
  // CHECK: #plan.schedule<mat_vec threads = 256, rows = 1, strips = 1,
  plan.kernel @another_target for "gfx1201" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }
}
