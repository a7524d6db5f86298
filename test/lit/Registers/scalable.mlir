// RUN: pleat compile %s --target aarch64-sve -o %t.s
// RUN: FileCheck %s --check-prefixes=CHECK,SVE --implicit-check-not=addvl < %t.s
// RUN: pleat compile %s --target riscv64-v -o %t.s
// RUN: FileCheck %s --check-prefixes=CHECK,RVV < %t.s

// The vectors come from and go to external functions, so that they are in registers.
func.func private @give() -> vector<[4]xf32>
func.func private @give2() -> (vector<[4]xf32>, vector<[4]xf32>)
func.func private @use_column(vector<[4]x1xf32>)
func.func private @use_pairs(vector<[4]x2xf32>)
func.func private @use_rows(vector<2x[4]xf32>)
func.func private @give_pairs() -> vector<[4]x2xf32>
func.func private @give_rows() -> vector<2x[4]xf32>

// CHECK-LABEL: {{^}}unit_dims:
// CHECK:       give{{$}}
// CHECK-NEXT:  use_column{{$}}
func.func @unit_dims() {
  %v = call @give() : () -> vector<[4]xf32>
  %row = vector.shape_cast %v : vector<[4]xf32> to vector<1x1x[4]xf32>
  %column = vector.shape_cast %row : vector<1x1x[4]xf32> to vector<[4]x1xf32>
  call @use_column(%column) : (vector<[4]x1xf32>) -> ()
  call @end() : () -> ()
  return
}

// CHECK-LABEL: {{^}}transpose:
// CHECK:       give_pairs{{$}}
// CHECK-NEXT:  use_rows{{$}}
func.func @transpose() {
  %v = call @give_pairs() : () -> vector<[4]x2xf32>
  %t = vector.transpose %v, [1, 0] : vector<[4]x2xf32> to vector<2x[4]xf32>
  call @use_rows(%t) : (vector<2x[4]xf32>) -> ()
  call @end() : () -> ()
  return
}

// CHECK-LABEL: {{^}}zip:
// SVE-DAG:     zip1 z
// SVE-DAG:     zip2 z
// RVV:         vwmaccu
func.func @zip() {
  %v = call @give_pairs() : () -> vector<[4]x2xf32>
  %r = vector.shape_cast %v : vector<[4]x2xf32> to vector<2x[4]xf32>
  call @use_rows(%r) : (vector<2x[4]xf32>) -> ()
  return
}

// CHECK-LABEL: {{^}}unzip:
// SVE-DAG:     uzp1 z
// SVE-DAG:     uzp2 z
// RVV:         vnsrl
func.func @unzip() {
  %v = call @give_rows() : () -> vector<2x[4]xf32>
  %r = vector.shape_cast %v : vector<2x[4]xf32> to vector<[4]x2xf32>
  call @use_pairs(%r) : (vector<[4]x2xf32>) -> ()
  return
}

func.func private @give_ones() -> vector<2x[1]xf64>
func.func private @use_two(vector<[2]xf64>)

// CHECK-LABEL: {{^}}join:
// SVE:         splice z
// RVV:         {{vmv1r|use_two}}
func.func @join() {
  %v = call @give_ones() : () -> vector<2x[1]xf64>
  %r = vector.shape_cast %v : vector<2x[1]xf64> to vector<[2]xf64>
  call @use_two(%r) : (vector<[2]xf64>) -> ()
  return
}

func.func private @give_six() -> vector<[6]xi16>
func.func private @use_triples(vector<[2]x3xi16>)

// CHECK-LABEL: {{^}}table:
// SVE-COUNT-3: tbl z
// RVV-COUNT-3: vrgather
func.func @table() {
  %v = call @give_six() : () -> vector<[6]xi16>
  %r = vector.shape_cast %v : vector<[6]xi16> to vector<[2]x3xi16>
  call @use_triples(%r) : (vector<[2]x3xi16>) -> ()
  return
}

// CHECK-LABEL: {{^}}load_pairs:
// SVE:         ld2w
// RVV:         vlseg2e32
func.func @load_pairs(%m: memref<4096x2xf32>) {
  %c0 = arith.constant 0 : index
  %v = vector.load %m[%c0, %c0] : memref<4096x2xf32>, vector<[4]x2xf32>
  call @use_pairs(%v) : (vector<[4]x2xf32>) -> ()
  return
}

// CHECK-LABEL: {{^}}store_pairs:
// SVE:         st2w
// RVV:         vsseg2e32
func.func @store_pairs(%m: memref<8192xf32>) {
  %c0 = arith.constant 0 : index
  %a, %b = call @give2() : () -> (vector<[4]xf32>, vector<[4]xf32>)
  %v = vector.interleave %a, %b : vector<[4]xf32> -> vector<[8]xf32>
  vector.store %v, %m[%c0] : memref<8192xf32>, vector<[8]xf32>
  return
}

// CHECK-LABEL: {{^}}green:
// SVE:         ld3b
// RVV:         {{vlseg3e8|vlse8}}
func.func @green(%rgb: memref<49152xi8>, %out: memref<16384xi8>) {
  %c0 = arith.constant 0 : index
  %v = vector.load %rgb[%c0] : memref<49152xi8>, vector<[48]xi8>
  %g = lanes.view %v <strided [[16] by 3] offset 1> : vector<[48]xi8> into vector<[16]xi8>
  vector.store %g, %out[%c0] : memref<16384xi8>, vector<[16]xi8>
  return
}

// Each trip of a loop takes whole records, under one predicate.
// CHECK-LABEL: {{^}}scale_pixels:
// SVE:         whilelo
// SVE-NOT:     tbl
// SVE:         ld3b
// SVE-NOT:     tbl
// SVE:         st3b
// RVV:         vlseg3e8.v {{.*}}v0.t
// RVV:         vsseg3e8.v {{.*}}v0.t
func.func @scale_pixels(%rgb: memref<1001x3xi8>, %gains: memref<3xi8>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %pixels = arith.constant 1001 : index
  %zero = arith.constant 0 : i8
  %vscale = vector.vscale
  %step = arith.muli %vscale, %c16 : index
  %three = vector.load %gains[%c0] : memref<3xi8>, vector<3xi8>
  %gain = vector.broadcast %three : vector<3xi8> to vector<[16]x3xi8>
  scf.for %i = %c0 to %pixels step %step {
    %v = vector.transfer_read %rgb[%i, %c0], %zero : memref<1001x3xi8>, vector<[16]x3xi8>
    %w = arith.muli %v, %gain : vector<[16]x3xi8>
    vector.transfer_write %w, %rgb[%i, %c0] : vector<[16]x3xi8>, memref<1001x3xi8>
  }
  return
}

func.func private @end()
