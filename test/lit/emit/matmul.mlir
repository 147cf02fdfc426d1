// The emitter prints a matmul's schedule as named template arguments, with its prologue and epilogue.
// RUN: ds4-opt %s --ds4-choose-schedules --ds4-emit-hip=library=false -o /dev/null | FileCheck %s
// RUN: ds4-opt %s --ds4-choose-schedules --ds4-emit-hip -o /dev/null | FileCheck %s --check-prefix=LIBRARY
// RUN: not ds4-opt %s --ds4-emit-hip 2>&1 | FileCheck %s --check-prefix=UNSCHEDULED

// LIBRARY: struct MatVec {
// LIBRARY: namespace ds4::gated {
// UNSCHEDULED: error: 'ds4.matmul' op cannot run as mat_vec: 'threads' is missing; run --ds4-choose-schedules first

!row = tensor<?x256xf32>
!bytes = tensor<?x256xf32, #ds4.packed<i8>>
!halves = tensor<?x256xf32, #ds4.packed<f16>>
!matrix = tensor<256x256xf32, #ds4.encoding<"Q8_0">>
!experts = tensor<4x256x256xf32, #ds4.encoding<"IQ2_XXS">>

module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 64>} {
  // Two matmuls feed one epilogue, so a strip is 16 columns of each, and there are 16 strips.
  // CHECK-LABEL: namespace ds4::gated {
  // CHECK: Weights<Q8_0, 256> in2;
  // CHECK: struct Prologue : Arguments {
  // CHECK-NEXT: using Lanes = Team<256>;
  // CHECK-NEXT: kWidth = 256, kSpan = 256, kRun = 8, kSums = 0;
  // CHECK: using Pairing = Zipped;
  // CHECK: void finish(u32 [[ROW:v[0-9]+]], u32 [[COLUMN:v[0-9]+]], float [[A:v[0-9]+]], float [[B:v[0-9]+]]) {
  // CHECK-NEXT: float [[Y:v[0-9]+]] = [[A]] * [[B]];
  // CHECK-NEXT: out0.store([[ROW]], [[COLUMN]], [[Y]]);
  // CHECK: DS4_KERNEL(256, 4) gated(
  // CHECK: if (u32 block = index - 0; block < 6)
  // CHECK-NEXT: return matVec<MatVecTile{.threads = 256, .rows = 1, .strips = 3, .shares = 1, .panels = 1, .stagesInput = 1}>(
  // CHECK-NEXT: ByRows<RowTasksShape{.size = 1, .slots = 1}, StepRows<1>>
  // CHECK-NEXT: runPrologue<256, ByteRow<256>, 1>(Prologue{arguments}, i)
  plan.kernel @gated for "gfx1151" rows 1 {
  ^bb0(%rows: !ds4.rows, %x: !row, %gate: !matrix, %up: !matrix):
    %packed = ds4.pack %x : !row -> !bytes
    %a = ds4.matmul %packed, %gate {plan.schedule = #plan.schedule<mat_vec strips = 3>} : !bytes, !matrix -> !row
    %b = ds4.matmul %packed, %up : !bytes, !matrix -> !row
    %y = arith.mulf %a, %b : !row
    plan.yield %y : !row
  }

  // 512 rows with 2 choices each make at most 4 + (1024 - 4) / 32 = 35 tasks, each of 2 blocks.
  // CHECK-LABEL: namespace ds4::routed {
  // CHECK: static_assert(IQ2_XXS::kCodebookWords * sizeof(u32) == 1024);
  // CHECK: if (u32 block = index - 0; block < 70)
  // CHECK-NEXT: return matMul<MatMulTile{.threads = 256, .rows = 32, .strips = 4, .depth = 64, .rowWaves = 2}, f16>(
  // CHECK-NEXT: ByExperts<ExpertTasksShape{.size = 32, .tasks = 35}>{arguments.in3}
  plan.kernel @routed for "gfx1151" prefill rows 512 {
  ^bb0(%rows: !ds4.rows, %x: !halves, %w: !experts, %tasks: !ds4.tasks<2 of 4 by 32>):
    %y = ds4.matmul %x, %w by %tasks : !halves, !experts, !ds4.tasks<2 of 4 by 32> -> tensor<?x512xf32>
    plan.yield %y : tensor<?x512xf32>
  }

  // CHECK-LABEL: namespace ds4::many_sequences {
  // CHECK: InterleavedRows<const InterleavedGroups, 256> in1;
  // CHECK: return skinnyMatMul<SkinnyMatMulTile{{.+}} .rows = 32, {{.+}} .slices = 8,
  // CHECK-NEXT: ByRows<RowTasksShape{.size = 32, .slots = 1}, StepRows<64>>{arguments.rows},
  // CHECK-NEXT: arguments.in1);
  plan.kernel @many_sequences for "gfx1151" rows 64 {
  ^bb0(%rows: !ds4.rows, %x: tensor<?x256xf32, #ds4.packed<i8 interleaved 8>>, %w: !matrix):
    %y = ds4.matmul %x, %w : tensor<?x256xf32, #ds4.packed<i8 interleaved 8>>, !matrix -> !row
    plan.yield %y : !row
  }

  // CHECK-LABEL: namespace ds4::on_cpu {
  // CHECK: if (u32 block = index - 0; block < 2)
  // CHECK-NEXT: return cpuMatMul<CpuMatMulTile{.threads = 1, .rows = 8, .strips = 4}>(
  // CHECK: extern "C" void on_cpu(const u64 *arguments, int block) {
  plan.kernel @on_cpu for "cpu" rows 8 {
  ^bb0(%rows: !ds4.rows, %x: !bytes, %w: !matrix):
    %y = ds4.matmul %x, %w : !bytes, !matrix -> !row
    plan.yield %y : !row
  }
}
