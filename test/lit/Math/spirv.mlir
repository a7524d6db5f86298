// The f32 formulas, rare paths included, need nothing that a Vulkan shader lacks.

// RUN: pleat-opt %s --pleat-expand-math \
// RUN:   | mlir-opt --convert-math-to-spirv --convert-arith-to-spirv --convert-scf-to-spirv \
// RUN:       --convert-func-to-spirv --reconcile-unrealized-casts \
// RUN:   | FileCheck %s --implicit-check-not="{{ (arith|math|scf|func)\.|f64|spirv.GL.(Exp|Log|Sin|Pow)}}"

// CHECK: spirv.func @shader
module attributes {
  spirv.target_env = #spirv.target_env<#spirv.vce<v1.3, [Shader], []>, #spirv.resource_limits<>>
} {
  func.func @shader(%x: f32) -> f32 {
    %0 = math.exp %x : f32
    %1 = math.erf %0 : f32
    %2 = math.log %1 : f32
    %3 = math.sin %2 : f32
    %4 = math.atan2 %3, %x : f32
    %5 = math.powf %4, %x : f32
    return %5 : f32
  }
}
