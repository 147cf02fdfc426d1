// Schedules that do not suit their template, their op or their launch are refused.
// RUN: ds4-opt %s --split-input-file --ds4-choose-schedules --verify-diagnostics
// RUN: not ds4-opt %s --split-input-file --ds4-verify-plan 2>&1 | FileCheck %s

// The verifier completes nothing.
// CHECK: 'threads' is missing; run --ds4-choose-schedules first

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{cannot run as attention: its templates on this target are skinny_mat_mul and mat_vec and mat_mul}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<attention>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{it has no parameter 'depth' here}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec depth = 64>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'strips' is given twice}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec strips = 1, strips = 2>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'threads' is 512, but must be 256: with 'panels', it decides the order of a sum}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec threads = 512, panels = 1>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'blocks' is 128, but must be 64: it follows from the other parameters}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec strips = 2, blocks = 128>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'lds' is 100, but must be 8448}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec strips = 1, lds = 100>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  // expected-error @below {{needs 65792 bytes of LDS, but gfx1151 has 65536}}
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec strips = 8>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'stagesInput' needs all the threads, and so one panel for each}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_vec stagesInput = 1>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{it takes only a prefill chunk whose rows are not interleaved}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_mul>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<f16>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'threads' is 96, but must be a power of two from 32 to 1024}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_mul threads = 96>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<f16>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'strips' is 8, but must be a power of two from 4 to 4}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_mul strips = 8>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<f16>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'rows' is 16, but must be a multiple of 32 up to 1024}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_mul rows = 16>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<f16>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{each lane would hold 512 sums}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<mat_mul rows = 1024>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!row = tensor<?x4096xf32>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !row):
    // expected-error @below {{'run' is 4, but must be 8: it decides the order of a sum}}
    %y = ds4.sum %x span 4096 {plan.schedule = #plan.schedule<map run = 4>} : !row
    plan.yield %y : !row
  }
  plan.kernel @inner for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !row):
    // expected-error @below {{has a schedule, but runs under the schedule of another op}}
    %square = arith.mulf %x, %x {plan.schedule = #plan.schedule<map>} : !row
    %y = arith.addf %square, %x : !row
    plan.yield %y : !row
  }
  // expected-error @below {{must compute each of its results, and yield it once}}
  plan.kernel @copy for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !row):
    plan.yield %x : !row
  }
}

// -----

module attributes {
  ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>,
  plan.tuning = [#plan.tuning<target = "gfx1151", settings = {decodeThreads = 300}>]
} {
  // expected-error @below {{in the tuning for gfx1151, decodeThreads is 300, but must be a power of two}}
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: tensor<?x64xf32>):
    %y = arith.mulf %x, %x : tensor<?x64xf32>
    plan.yield %y : tensor<?x64xf32>
  }
}

// -----

// The fusion passes never form these kernels, but a person may write them.
!row = tensor<?x256xf32>
!bytes = tensor<?x256xf32, #ds4.packed<i8>>
!matrix = tensor<256x256xf32, #ds4.encoding<"Q8_0">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @short_sums for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !row):
    %sum = ds4.sum %x span 16 : !row
    // expected-error @below {{its sums over 16 columns cut through what is packed together}}
    %y = ds4.pack %sum : !row -> !bytes
    plan.yield %y : !bytes
  }
  plan.kernel @far_pairs for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !row):
    %sum = ds4.sum %x span 64 : !row
    // expected-error @below {{its sums over 64 columns cut through the pairs of a quarter turn}}
    %y = ds4.quarter_turn %sum distance 64 : !row
    plan.yield %y : !row
  }
  plan.kernel @strangers for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %other: !bytes, %w: !matrix):
    %a = ds4.matmul %x, %w : !bytes, !matrix -> !row
    // expected-error @below {{its epilogue needs more than a pair of sums}}
    %b = ds4.matmul %other, %w : !bytes, !matrix -> !row
    %y = arith.mulf %a, %b : !row
    plan.yield %y : !row
  }
}

// -----

!row = tensor<?x1024xf32>
!cache = !ds4.cache<2, 128, f16>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx906" prefill rows 64 {
  ^bb0(%rows: !ds4.rows, %q: !row, %k: !cache):
    // expected-error @below {{cannot run as matrix_attention: it needs a matrix unit}}
    %y = ds4.split_attention %q over %k, %k at %rows {scale = 1.0 : f32, splits = #ds4.splits<most = 2, granule = 64>, plan.schedule = #plan.schedule<matrix_attention>} : (!row, !cache, !cache, !ds4.rows) -> tensor<?x2112xf32>
    plan.yield %y : tensor<?x2112xf32>
  }
}

// -----

!row = tensor<?x1024xf32>
!cache = !ds4.cache<2, 128, f16 window 100>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" prefill rows 128 {
  ^bb0(%rows: !ds4.rows, %q: !row, %k: !cache):
    // expected-error @below {{the granule of its splits must be at least its 128 rows}}
    %y = ds4.split_attention %q over %k, %k at %rows {scale = 1.0 : f32, splits = #ds4.splits<most = 2, granule = 64>, plan.schedule = #plan.schedule<matrix_attention>} : (!row, !cache, !cache, !ds4.rows) -> tensor<?x2112xf32>
    plan.yield %y : tensor<?x2112xf32>
  }
}

// -----

!row = tensor<?x1024xf32>
!cache = !ds4.cache<2, 128, f16>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" prefill rows 64 {
  ^bb0(%rows: !ds4.rows, %q: !row, %k: !cache):
    // expected-error @below {{cannot run as matrix_split_attention: it takes only a decode step}}
    %y = ds4.split_attention %q over %k, %k at %rows {scale = 1.0 : f32, splits = #ds4.splits<most = 2, granule = 64>, plan.schedule = #plan.schedule<matrix_split_attention>} : (!row, !cache, !cache, !ds4.rows) -> tensor<?x2112xf32>
    plan.yield %y : tensor<?x2112xf32>
  }
}

// -----

!row = tensor<?x1024xf32>
!cache = !ds4.cache<2, 128, f16>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 8 {
  ^bb0(%rows: !ds4.rows, %q: !row, %k: !cache):
    // expected-error @below {{'keys' is 16, but must be 32: it decides the order of a sum}}
    %y = ds4.split_attention %q over %k, %k at %rows {scale = 1.0 : f32, splits = #ds4.splits<most = 2, granule = 64>, plan.schedule = #plan.schedule<matrix_split_attention keys = 16>} : (!row, !cache, !cache, !ds4.rows) -> tensor<?x2112xf32>
    plan.yield %y : tensor<?x2112xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8 interleaved 8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 16, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 16 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{'slices' is 4, but must be 8: it decides the order of a sum}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<skinny_mat_mul slices = 4>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8 interleaved 8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 16, chunk = 512>} {
  plan.kernel @k for "gfx1151" rows 16 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{4 strips need more than its 2 waves}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<skinny_mat_mul threads = 64, strips = 4>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}

// -----

!x = tensor<?x4096xf32, #ds4.packed<i8 interleaved 8>>
!w = tensor<4096x4096xf32, #ds4.encoding<"Q4_K">>
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 16, chunk = 512>} {
  plan.kernel @k for "gfx906" rows 16 {
  ^bb0(%rows: !ds4.rows, %x: !x, %w: !w):
    // expected-error @below {{it needs a matrix unit, which gfx906 lacks}}
    %y = ds4.matmul %x, %w {plan.schedule = #plan.schedule<skinny_mat_mul rows = 16>} : !x, !w -> tensor<?x4096xf32>
    plan.yield %y : tensor<?x4096xf32>
  }
}
