// Tests --ds4-specialize-entries.
// RUN: ds4-opt %s --split-input-file --ds4-specialize-entries | FileCheck %s --implicit-check-not=func.func

// CHECK: func.func @forward_1(%rows: !ds4.rows) attributes {ds4.entry = "forward", ds4.rows = 1 : i64}
// CHECK-NEXT: ds4.tokens %rows
// CHECK: func.func @forward_8(%rows: !ds4.rows) attributes {ds4.entry = "forward", ds4.rows = 8 : i64}
// CHECK-NEXT: ds4.tokens %rows
// CHECK: func.func @forward_32(%rows: !ds4.rows) attributes {ds4.entry = "forward", ds4.prefill, ds4.rows = 32 : i64}
// CHECK-NEXT: ds4.tokens %rows
// CHECK: func.func @decode_only_1(
// CHECK: func.func @decode_only_8(
// CHECK: func.func @one_bound_8(%rows: !ds4.rows) attributes {ds4.entry = "one_bound", ds4.rows = 8 : i64}
// CHECK: func.func @already_bounded(%rows: !ds4.rows) attributes {ds4.rows = 4 : i64}
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {
  func.func @forward(%rows: !ds4.rows) attributes {ds4.prefill} {
    %tokens = ds4.tokens %rows : tensor<?x1xi32>
    return
  }
  func.func @decode_only(%rows: !ds4.rows) {
    return
  }
  func.func @one_bound(%rows: !ds4.rows) attributes {ds4.one_bound} {
    return
  }
  func.func @already_bounded(%rows: !ds4.rows) attributes {ds4.rows = 4} {
    return
  }
}

// -----

// The entry for eight rows serves a chunk of eight.
// CHECK: func.func @short_chunk_1(
// CHECK: func.func @short_chunk_8(
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 8>} {
  func.func @short_chunk(%rows: !ds4.rows) attributes {ds4.prefill} {
    return
  }
}

// -----

// CHECK: func.func @verifies_1(
// CHECK: func.func @verifies_4(
// CHECK: func.func @verifies_8(
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 8, drafts = true>} {
  func.func @verifies(%rows: !ds4.rows) attributes {ds4.prefill} {
    return
  }
}

// -----

// A GPU gets an entry for each size of step. Short chunks get theirs up to half of a chunk.
// CHECK: func.func @many_1(
// CHECK: func.func @many_2(
// CHECK: func.func @many_4(
// CHECK: func.func @many_8(
// CHECK: func.func @many_16(
// CHECK: func.func @many_32(%rows: !ds4.rows) attributes {ds4.entry = "many", ds4.rows = 32 : i64}
// CHECK: func.func @many_prefill_16(%rows: !ds4.rows) attributes {ds4.entry = "many", ds4.prefill, ds4.rows = 16 : i64}
// CHECK: func.func @many_64(%rows: !ds4.rows) attributes {ds4.entry = "many", ds4.prefill, ds4.rows = 64 : i64}
// CHECK: func.func @many_300(
module attributes {ds4.options = #ds4.options<positions = 512, sequences = 17, chunk = 300>} {
  plan.device @gpu "gfx1151"
  func.func @many(%rows: !ds4.rows) attributes {ds4.prefill} {
    return
  }
}

// -----

// The CPU gets only the entries that hold all of its sequences.
// CHECK: func.func @on_cpu_1(
// CHECK: func.func @on_cpu_8(
// CHECK: func.func @on_cpu_16(
// CHECK: func.func @on_cpu_300(
module attributes {ds4.options = #ds4.options<positions = 512, sequences = 9, chunk = 300>} {
  plan.device @cpu "cpu"
  func.func @on_cpu(%rows: !ds4.rows) attributes {ds4.prefill} {
    return
  }
}
