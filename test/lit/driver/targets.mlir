// RUN: pleat compile %s --threads 1 --target x86-64 -o %t.s
// RUN: FileCheck %s --check-prefix=SSE --implicit-check-not=ymm < %t.s
// RUN: pleat compile %s --threads 1 --cpu x86-64-v3 -o %t.s
// RUN: FileCheck %s --check-prefix=AVX2 --implicit-check-not=zmm < %t.s
// RUN: pleat compile %s --threads 1 --cpu skylake-avx512 -o %t.s
// RUN: FileCheck %s --check-prefix=AVX512 --implicit-check-not=GOMP < %t.s
// RUN: pleat compile %s --threads 1 --cpu skylake-avx512 --strict-fp -o %t.s
// RUN: FileCheck %s --check-prefix=STRICT --implicit-check-not=vfmadd < %t.s

// SSE: mulps {{.*}}xmm
// AVX2: vfmadd{{.*}}ymm
// AVX512: vfmadd{{.*}}zmm
// STRICT: vmulps {{.*}}zmm
!t = tensor<1024xf32>
func.func @axpy(%a: !t, %x: !t, %y: !t) -> !t {
  %product = arith.mulf %a, %x : !t
  %sum = arith.addf %product, %y : !t
  return %sum : !t
}
