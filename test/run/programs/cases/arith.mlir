// case: divisions-on-tensors
// given: a, b = ints(3, 5), ints(3, 5) | 1
// expect: -(-a // b), a // b, -(-a.view("u4").astype(int) // b.view("u4")), np.fmod(a, b)
!t = tensor<3x?xi32>
func.func @f(%a: !t, %b: !t) -> (!t, !t, !t, !t) {
  %0 = arith.ceildivsi %a, %b : !t
  %1 = arith.floordivsi %a, %b : !t
  %2 = arith.ceildivui %b, %b : !t
  %3 = arith.ceildivui %a, %b : !t
  %4 = arith.muli %2, %3 : !t
  %5 = arith.remsi %a, %b : !t
  return %0, %1, %4, %5 : !t, !t, !t, !t
}

// case: select-on-tensors
// given: c, m, a, b = np.True_, bools(7), floats(7), floats(7)
// expect: a + b, np.where(m, a, b), a < b
!t = tensor<?xf32>
func.func @f(%c: i1, %m: tensor<?xi1>, %a: !t, %b: !t) -> (!t, !t, tensor<?xi1>) {
  %sum = arith.addf %a, %b : !t
  %0 = arith.select %c, %sum, %b : !t
  %1 = arith.select %m, %a, %b : tensor<?xi1>, !t
  %2 = arith.cmpf olt, %a, %b : !t
  return %0, %1, %2 : !t, !t, tensor<?xi1>
}

// case: half-floats
// given: a, b, c = floats(19).astype("f2"), floats(19).astype(bf16), floats(19).astype("f8")
// expect: np.exp(a.astype("f4")), b * b, c.astype(bf16), c.astype("f2"), np.fmod(a, a * a)
!h = tensor<19xf16>
!b = tensor<19xbf16>
func.func @f(%a: !h, %b: !b, %c: tensor<19xf64>) -> (!h, !b, !b, !h, !h) {
  %0 = math.exp %a : !h
  %1 = arith.mulf %b, %b : !b
  %2 = arith.truncf %c : tensor<19xf64> to !b
  %3 = arith.truncf %c : tensor<19xf64> to !h
  %square = arith.mulf %a, %a : !h
  %4 = arith.remf %a, %square : !h
  return %0, %1, %2, %3, %4 : !h, !b, !b, !h, !h
}

// case: wide-and-odd-integers
// given: a, b = np.int64(2**62 + 12345), np.int8([7, -8, 3])
// expect: (2**62 + 12345)**3 // (2**130 + 1), float((2**62 + 12345)**2), [-2, 0, 6]
func.func @f(%a: i64, %b: tensor<3xi4>) -> (i64, f64, tensor<3xi4>) {
  %w = arith.extsi %a : i64 to i200
  %square = arith.muli %w, %w : i200
  %cube = arith.muli %square, %w : i200
  %d = arith.constant 0x400000000000000000000000000000001 : i200
  %q = arith.divui %cube, %d : i200
  %0 = arith.trunci %q : i200 to i64
  %s = arith.trunci %square : i200 to i128
  %1 = arith.sitofp %s : i128 to f64
  %2 = arith.addi %b, %b : tensor<3xi4>
  return %0, %1, %2 : i64, f64, tensor<3xi4>
}

// case: wide-floats
// given: a = np.float64(1 + 2**-40)
// expect: 2**-80 * 2**80, 2**-39 * 2**39
func.func @f(%a: f64) -> (f64, f64) {
  %one = arith.constant 1.0 : f128
  %q = arith.extf %a : f64 to f128
  %square = arith.mulf %q, %q : f128
  %less = arith.subf %square, %q : f128
  %least = arith.subf %less, %q : f128
  %rest = arith.addf %least, %one : f128
  %big = arith.constant 1208925819614629174706176.0 : f128
  %scaled = arith.mulf %rest, %big : f128
  %0 = arith.truncf %scaled : f128 to f64
  %x = arith.extf %a : f64 to f80
  %ratio = arith.divf %x, %x : f80
  %1 = arith.truncf %ratio : f80 to f64
  return %0, %1 : f64, f64
}

// case: scaled-extension
// given: a, s = np.int8([1, 2, 7, -3]), np.uint8([127, 128, 125, 130])
// expect: [0.5, 2, 1.5, -24]
func.func @f(%a: vector<4xi4>, %s: vector<4xi8>) -> vector<4xf32> {
  %x = arith.bitcast %a : vector<4xi4> to vector<4xf4E2M1FN>
  %scale = arith.bitcast %s : vector<4xi8> to vector<4xf8E8M0FNU>
  %0 = arith.scaling_extf %x, %scale : vector<4xf4E2M1FN>, vector<4xf8E8M0FNU> to vector<4xf32>
  return %0 : vector<4xf32>
}

// case: integer-math
// given: a, x = np.int32([1, 2, 3, 5]), floats(4)
// expect: a**a, x**a, [31, 30, 30, 29], [1, 1, 2, 2], np.clip(x, -abs(x) / 2, abs(x) / 2), np.isfinite(x)
!i = tensor<4xi32>
!f = tensor<4xf32>
func.func @f(%a: !i, %x: !f) -> (!i, !f, !i, !i, !f, tensor<4xi1>) {
  %0 = math.ipowi %a, %a : !i
  %1 = math.fpowi %x, %a : !f, !i
  %2 = math.ctlz %a : !i
  %3 = math.ctpop %a : !i
  %half = arith.constant dense<0.5> : !f
  %size = math.absf %x : !f
  %high = arith.mulf %size, %half : !f
  %low = arith.negf %high : !f
  %4 = math.clampf %x to [%low, %high] : !f
  %5 = math.isfinite %x : !f
  return %0, %1, %2, %3, %4, %5 : !i, !f, !i, !i, !f, tensor<4xi1>
}

// case: complex-tensors
// given: a = (floats(9) + 1j * floats(9)).astype("c16")
// expect: np.exp(a) / np.sqrt(a) * np.conj(a) + (1 + 2j) + np.tanh(a)**a + a**3, abs(a) + np.angle(a)
!z = complex<f64>
#id = affine_map<(i) -> (i)>
func.func @f(%a: tensor<9x!z>) -> (tensor<9x!z>, tensor<9xf64>) {
  %e = tensor.empty() : tensor<9xf64>
  %r:2 = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      outs(%a, %e : tensor<9x!z>, tensor<9xf64>) {
  ^bb0(%z: !z, %unused: f64):
    %exp = complex.exp %z : !z
    %root = complex.sqrt %z : !z
    %conj = complex.conj %z : !z
    %ratio = complex.div %exp, %root : !z
    %product = complex.mul %ratio, %conj : !z
    %c = complex.constant [1.0, 2.0] : !z
    %tanh = complex.tanh %z : !z
    %power = complex.pow %tanh, %z : !z
    %three = arith.constant 3 : i32
    %cube = complex.powi %z, %three : !z, i32
    %s0 = complex.add %product, %c : !z
    %s1 = complex.add %s0, %power : !z
    %s2 = complex.add %s1, %cube : !z
    %abs = complex.abs %z : !z
    %angle = complex.angle %z : !z
    %polar = arith.addf %abs, %angle : f64
    linalg.yield %s2, %polar : !z, f64
  } -> (tensor<9x!z>, tensor<9xf64>)
  return %r#0, %r#1 : tensor<9x!z>, tensor<9xf64>
}

// case: complex-bits-and-constants
// given: a = np.complex64(1 - 2j)
// expect: a.view("i8"), [1 + 2j, 3 + 4j], a, np.full(3, 5 - 1j)
!z = complex<f32>
func.func @f(%a: !z) -> (i64, tensor<2x!z>, !z, tensor<3x!z>) {
  %0 = complex.bitcast %a : !z to i64
  %1 = arith.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2x!z>
  %2 = complex.bitcast %0 : i64 to !z
  %3 = arith.constant dense<(5.0, -1.0)> : tensor<3x!z>
  return %0, %1, %2, %3 : i64, tensor<2x!z>, !z, tensor<3x!z>
}

// case: index-ops
// given: a, b = np.int64(-17), np.int64(5)
// expect: -3, -4, 64, True, 5
func.func @f(%a: index, %b: index) -> (index, index, index, i1, index) {
  %0 = index.ceildivs %a, %b
  %1 = index.floordivs %a, %b
  %2 = index.sizeof
  %3 = index.cmp ugt(%a, %b)
  %poison = ub.poison : index
  %4 = arith.select %3, %b, %poison : index
  return %0, %1, %2, %3, %4 : index, index, index, i1, index
}

// case: constants
// given: i = np.int64(2)
// expect: [1, 2, 3], 3, [[0, 7], [0, 0]], [True, False, True], [1, -2, 3], [5, 6], 3
func.func @f(%i: index) -> (tensor<3xf32>, f32, tensor<2x2xi32>, tensor<3xi1>, tensor<3xi4>,
                            tensor<2xindex>, f32) {
  %0 = arith.constant dense_resource<weights> : tensor<3xf32>
  %1 = tensor.extract %0[%i] : tensor<3xf32>
  %2 = arith.constant sparse<[[0, 1]], [7]> : tensor<2x2xi32>
  %3 = arith.constant dense<[true, false, true]> : tensor<3xi1>
  %4 = arith.constant dense<[1, -2, 3]> : tensor<3xi4>
  %5 = arith.constant dense<[5, 6]> : tensor<2xindex>
  %v = arith.constant dense_resource<weights> : vector<3xf32>
  %6 = vector.extract %v[%i] : f32 from vector<3xf32>
  return %0, %1, %2, %3, %4, %5, %6 : tensor<3xf32>, f32, tensor<2x2xi32>, tensor<3xi1>,
                                      tensor<3xi4>, tensor<2xindex>, f32
}
{-# dialect_resources: {builtin: {weights: "0x040000000000803F0000004000004040"}} #-}

// case: carry-of-indices
// given: a = np.arange(-4, 5)
// expect: a + a, a < 0
!t = tensor<9xindex>
func.func @f(%a: !t) -> (!t, tensor<9xi1>) {
  %sum, %carry = arith.addui_extended %a, %a : !t, tensor<9xi1>
  return %sum, %carry : !t, tensor<9xi1>
}

// case: wide-math
// given: a = np.float64([0.25, 0.5, 3])
// expect: np.log1p(np.expm1(a) * 2), np.cbrt(np.arcsinh(a))
!t = tensor<3xf64>
func.func @f(%a: !t) -> (!t, !t) {
  %quad = arith.extf %a : !t to tensor<3xf128>
  %rise = math.expm1 %quad : tensor<3xf128>
  %twice = arith.addf %rise, %rise : tensor<3xf128>
  %log = math.log1p %twice : tensor<3xf128>
  %0 = arith.truncf %log : tensor<3xf128> to !t
  %long = arith.extf %a : !t to tensor<3xf80>
  %area = math.asinh %long : tensor<3xf80>
  %root = math.cbrt %area : tensor<3xf80>
  %1 = arith.truncf %root : tensor<3xf80> to !t
  return %0, %1 : !t, !t
}

// case: wide-floor-division
// given: a, b = np.int64([-7, 7, -7, 7, -6, 0]), np.int64([2, -2, -2, 2, 2, -3])
// expect: (a // b).astype("f8")
!t = tensor<6xi128>
func.func @f(%a: tensor<6xi64>, %b: tensor<6xi64>) -> tensor<6xf64> {
  %x = arith.extsi %a : tensor<6xi64> to !t
  %y = arith.extsi %b : tensor<6xi64> to !t
  %q = arith.floordivsi %x, %y : !t
  %0 = arith.sitofp %q : !t to tensor<6xf64>
  return %0 : tensor<6xf64>
}

// case: power-of-a-wide-integer
// given: x, n = np.float32([0.5, -2, 3]), np.int64([-3, -5, 2])
// expect: x**n
func.func @f(%x: tensor<3xf32>, %n: tensor<3xi64>) -> tensor<3xf32> {
  %wide = arith.extsi %n : tensor<3xi64> to tensor<3xi128>
  %0 = math.fpowi %x, %wide : tensor<3xf32>, tensor<3xi128>
  return %0 : tensor<3xf32>
}

// case: directed-rounding-to-small-floats
// given: a = np.float32([-1e-9, -0.0009, 7, 1000])
// expect: [-2**-10, -2**-10, 7, 240], [0, 0, 7, 240], [0, 0, 7, 448], [0, 0, 6, 6], [2**-29, 2**-10, 8, 1024]
!t = tensor<4xf32>
func.func @f(%a: !t) -> (!t, !t, !t, !t, !t) {
  %down = arith.truncf %a downward : !t to tensor<4xf8E4M3FNUZ>
  %in = arith.truncf %a toward_zero : !t to tensor<4xf8E4M3FNUZ>
  %finite = arith.truncf %a toward_zero : !t to tensor<4xf8E4M3FN>
  %up = arith.truncf %a upward : !t to tensor<4xf4E2M1FN>
  %scale = arith.truncf %a upward : !t to tensor<4xf8E8M0FNU>
  %0 = arith.extf %down : tensor<4xf8E4M3FNUZ> to !t
  %1 = arith.extf %in : tensor<4xf8E4M3FNUZ> to !t
  %2 = arith.extf %finite : tensor<4xf8E4M3FN> to !t
  %3 = arith.extf %up : tensor<4xf4E2M1FN> to !t
  %4 = arith.extf %scale : tensor<4xf8E8M0FNU> to !t
  return %0, %1, %2, %3, %4 : !t, !t, !t, !t, !t
}

// case: complex-small-floats
// given: a, i = np.float32(1.5), np.int64(1)
// expect: 4.5
!z = complex<f8E4M3FN>
func.func @f(%a: f32, %i: index) -> f32 {
  %c1 = arith.constant 1 : index
  %part = arith.truncf %a : f32 to f8E4M3FN
  %z = complex.create %part, %part : !z
  %m = memref.alloca() : memref<2x!z>
  memref.store %z, %m[%i] : memref<2x!z>
  %back = memref.load %m[%c1] : memref<2x!z>
  %square = complex.mul %back, %z : !z
  %im = complex.im %square : !z
  %0 = arith.extf %im : f8E4M3FN to f32
  return %0 : f32
}

// case: atomics-of-odd-widths
// given: x, flags, nibbles = np.float32(1.5), np.bool_([0, 0]), np.int8([3, 7])
// expect: 3, 2.25, [False, True], [3, -2]
func.func @f(%x: f32, %flags: memref<2xi1>, %nibbles: memref<2xi4>) -> (f32, f32) {
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  %seven = arith.constant 7 : i4
  memref.atomic_rmw ori %true, %flags[%c1] : (i1, memref<2xi1>) -> i1
  memref.atomic_rmw addi %seven, %nibbles[%c1] : (i4, memref<2xi4>) -> i4
  %small = arith.truncf %x : f32 to f4E2M1FN
  %s = memref.alloca() : memref<f4E2M1FN>
  memref.store %small, %s[] : memref<f4E2M1FN>
  memref.atomic_rmw addf %small, %s[] : (f4E2M1FN, memref<f4E2M1FN>) -> f4E2M1FN
  %sum = memref.atomic_rmw assign %small, %s[] : (f4E2M1FN, memref<f4E2M1FN>) -> f4E2M1FN
  %byte = arith.truncf %x : f32 to f8E4M3FN
  %b = memref.alloca() : memref<f8E4M3FN>
  memref.store %byte, %b[] : memref<f8E4M3FN>
  memref.atomic_rmw mulf %byte, %b[] : (f8E4M3FN, memref<f8E4M3FN>) -> f8E4M3FN
  %product = memref.load %b[] : memref<f8E4M3FN>
  %0 = arith.extf %sum : f4E2M1FN to f32
  %1 = arith.extf %product : f8E4M3FN to f32
  return %0, %1 : f32, f32
}

// case: resources-of-odd-widths
// given: i = np.int64(1)
// expect: [True, False, True], [1, 2, -1], -2, 3
func.func @f(%i: index) -> (tensor<3xi1>, tensor<3xi4>, i32, f32) {
  %0 = arith.constant dense_resource<flags> : tensor<3xi1>
  %1 = arith.constant dense_resource<nibbles> : tensor<3xi4>
  %triples = arith.constant dense_resource<triples> : vector<2xi24>
  %triple = vector.extract %triples[%i] : i24 from vector<2xi24>
  %2 = arith.extsi %triple : i24 to i32
  %reals = arith.constant dense_resource<reals> : tensor<2xf4E2M1FN>
  %real = tensor.extract %reals[%i] : tensor<2xf4E2M1FN>
  %3 = arith.extf %real : f4E2M1FN to f32
  return %0, %1, %2, %3 : tensor<3xi1>, tensor<3xi4>, i32, f32
}
{-# dialect_resources: {builtin: {flags: "0x01000000010001", nibbles: "0x0100000001020F",
                                  triples: "0x01000000010000FEFFFF", reals: "0x010000000205"}} #-}

// case: wide-normal-floats
// given: a = np.float64([0, -1, 5e-324, np.inf, np.nan])
// expect: [False, True, True, False, False], [False, True, True, False, False]
func.func @f(%a: tensor<5xf64>) -> (tensor<5xi1>, tensor<5xi1>) {
  %long = arith.extf %a : tensor<5xf64> to tensor<5xf80>
  %quad = arith.extf %a : tensor<5xf64> to tensor<5xf128>
  %0 = math.isnormal %long : tensor<5xf80>
  %1 = math.isnormal %quad : tensor<5xf128>
  return %0, %1 : tensor<5xi1>, tensor<5xi1>
}

// case: normal-small-floats
// given: a = np.float32([0, 2**-9, -2**-7, 2**-6, -448, np.nan])
// expect: [False, False, False, True, True, False]
func.func @f(%a: tensor<6xf32>) -> tensor<6xi1> {
  %small = arith.truncf %a : tensor<6xf32> to tensor<6xf8E4M3FN>
  %0 = math.isnormal %small : tensor<6xf8E4M3FN>
  return %0 : tensor<6xi1>
}

// case: small-fma-rounds-once
// given: x, y, z = np.float32([192, 192, 224, 3]), np.float32([6, -6, 6, 2]), np.float32([2**-16, 2**-16, 0, 1])
// expect: [1280, -1024, 1280, 7]
!t = tensor<4xf32>
!s = tensor<4xf8E5M2>
func.func @f(%x: !t, %y: !t, %z: !t) -> !t {
  %a = arith.truncf %x : !t to !s
  %b = arith.truncf %y : !t to !s
  %c = arith.truncf %z : !t to !s
  %sum = math.fma %a, %b, %c : !s
  %0 = arith.extf %sum : !s to !t
  return %0 : !t
}
