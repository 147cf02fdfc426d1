// RUN: ds4-opt %s --split-input-file --ds4-place | FileCheck %s --implicit-check-not=plan.device

!row = tensor<?x32xf32>
!cache = !ds4.cache<1, 32, f16>

// Only what is used after the stage leaves it.
// CHECK: plan.device @cpu
// CHECK-LABEL: @globals_stay_outside
// CHECK-NEXT: %[[OLD:.+]] = ds4.get @keys
// CHECK-NEXT: %[[STAGE:.+]]:2 = plan.stage on @cpu
// CHECK-NEXT:   %[[E:.+]] = math.exp %arg1
// CHECK-NEXT:   %[[NEW:.+]] = ds4.append %[[E]], %arg0 to %[[OLD]]
// CHECK-NEXT:   %[[Y:.+]] = math.sin %[[E]]
// CHECK-NEXT:   plan.yield %[[NEW]], %[[Y]] :
// CHECK-NEXT: }
// CHECK-NEXT: ds4.put @keys, %[[STAGE]]#0
// CHECK-NEXT: return %[[STAGE]]#1
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {
  plan.device @cpu "cpu"
  ds4.state @keys : !cache
  func.func @globals_stay_outside(%rows: !ds4.rows, %x: !row) -> !row {
    %e = math.exp %x : !row
    %old = ds4.get @keys : !cache
    %new = ds4.append %e, %rows to %old : !row, !cache
    ds4.put @keys, %new : !cache
    %y = math.sin %e : !row
    return %y : !row
  }
}

// -----

// The weights take 32 * 32 * 4 = 4096 bytes.
// CHECK: plan.device @fastest_that_fits
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {
  plan.device @slow "cpu"
  plan.device @fastest_that_fits "gfx906" budget 4097
  plan.device @fastest "gfx942" budget 4095
  ds4.weight @w : tensor<32x32xf32, #ds4.encoding<"F32">>
}

// -----

// CHECK: plan.device @largest
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {
  plan.device @fastest "gfx942" budget 1000
  plan.device @largest "gfx1036" budget 3000
  plan.device @middling "gfx906" budget 2000
  ds4.weight @w : tensor<32x32xf32, #ds4.encoding<"F32">>
}

// -----

// CHECK: plan.device @chosen
// CHECK: plan.device @faster
// CHECK-LABEL: @already_placed
// CHECK-NEXT: plan.stage on @chosen
// CHECK-NEXT: }
module attributes {ds4.options = #ds4.options<positions = 64, sequences = 1, chunk = 32>} {
  plan.device @chosen "cpu"
  plan.device @faster "gfx942"
  func.func @already_placed() {
    plan.stage on @chosen {}
    return
  }
}
