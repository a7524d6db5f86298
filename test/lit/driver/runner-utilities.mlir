// RUN: pleat run %s | FileCheck %s

func.func private @printMemrefF32(tensor<*xf32>)
func.func private @printMemrefI8(memref<*xi8>) attributes {llvm.emit_c_interface}
func.func private @printMemrefBF16(memref<*xbf16>) attributes {llvm.emit_c_interface}
func.func private @printMemrefC32(memref<*xcomplex<f32>>) attributes {llvm.emit_c_interface}
func.func private @printMemrefVector4x4xf32(memref<?x?xvector<4x4xf32>>) attributes {llvm.emit_c_interface}
func.func private @printF64(f64)
func.func private @printI64(i64)
func.func private @printNewline()
func.func private @rtclock() -> f64
func.func private @cbrt(f64) -> f64

memref.global "private" @bytes : memref<2xi8> = dense<[65, 66]>
memref.global "private" constant @halves : memref<2xbf16> = dense<[1.5, -2.0]>
memref.global @complex : memref<complex<f32>> = dense<(1.0, 2.0)>
memref.global @spare : memref<4xf32> = uninitialized

func.func @main() {
  // CHECK: sizes = [2] strides = [1] data =
  // CHECK-NEXT: [2, 4]
  %t = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %sum = arith.addf %t, %t : tensor<2xf32>
  %any = tensor.cast %sum : tensor<2xf32> to tensor<*xf32>
  call @printMemrefF32(%any) : (tensor<*xf32>) -> ()

  // CHECK: [A, B]
  %bytes = memref.get_global @bytes : memref<2xi8>
  %0 = memref.cast %bytes : memref<2xi8> to memref<*xi8>
  call @printMemrefI8(%0) : (memref<*xi8>) -> ()
  // CHECK: [1.5, -2]
  %halves = memref.get_global @halves : memref<2xbf16>
  %1 = memref.cast %halves : memref<2xbf16> to memref<*xbf16>
  call @printMemrefBF16(%1) : (memref<*xbf16>) -> ()
  // CHECK: [(1,2)]
  %complex = memref.get_global @complex : memref<complex<f32>>
  %2 = memref.cast %complex : memref<complex<f32>> to memref<*xcomplex<f32>>
  call @printMemrefC32(%2) : (memref<*xcomplex<f32>>) -> ()

  // CHECK: ((7, 7, 7, 7),
  %sevens = arith.constant dense<7.0> : vector<4x4xf32>
  %tiles = memref.alloc() : memref<1x1xvector<4x4xf32>>
  linalg.fill ins(%sevens : vector<4x4xf32>) outs(%tiles : memref<1x1xvector<4x4xf32>>)
  %3 = memref.cast %tiles : memref<1x1xvector<4x4xf32>> to memref<?x?xvector<4x4xf32>>
  call @printMemrefVector4x4xf32(%3) : (memref<?x?xvector<4x4xf32>>) -> ()
  memref.dealloc %tiles : memref<1x1xvector<4x4xf32>>

  // CHECK: {{^}}3{{$}}
  %cube = arith.constant 27.0 : f64
  %root = call @cbrt(%cube) : (f64) -> f64
  call @printF64(%root) : (f64) -> ()
  call @printNewline() : () -> ()
  // CHECK-NEXT: 1
  %now = call @rtclock() : () -> f64
  %later = arith.cmpf ogt, %now, %cube : f64
  vector.print %later : i1

  // CHECK-NEXT: ( -2, 1 )
  // CHECK-NEXT: ( 3, 0 )
  // CHECK-NEXT: 18446744073709551615
  // CHECK-NEXT: ( -0, inf, 0.5 )
  // CHECK-NEXT: ( 4 )
  %signed = arith.constant dense<[-2, 1]> : vector<2xi2>
  vector.print %signed : vector<2xi2>
  %bits = arith.constant dense<[3, 0]> : vector<2xi2>
  %unsigned = vector.bitcast %bits : vector<2xi2> to vector<2xui2>
  vector.print %unsigned : vector<2xui2>
  %all = arith.constant -1 : index
  vector.print %all : index
  %halfs = arith.constant dense<[-0.0, 0x7C00, 0.5]> : vector<3xf16>
  vector.print %halfs : vector<3xf16>
  %point = arith.constant dense<4.0> : vector<f64>
  vector.print %point : vector<f64>
  return
}
