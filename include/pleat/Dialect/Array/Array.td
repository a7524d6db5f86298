#ifndef PLEAT_DIALECT_ARRAY_ARRAY_TD
#define PLEAT_DIALECT_ARRAY_ARRAY_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Array_Dialect : Dialect {
  let name = "array";
  let cppNamespace = "::pleat::array";
  let summary = "The ops on tensors that no single formula defines";
}

def Array_Combiner : I32EnumAttr<"Combiner", "how two numbers become one", [
    I32EnumAttrCase<"Set", 0, "set">, I32EnumAttrCase<"Add", 1, "add">,
    I32EnumAttrCase<"Mul", 2, "mul">, I32EnumAttrCase<"Max", 3, "max">,
    I32EnumAttrCase<"Min", 4, "min">, I32EnumAttrCase<"LogAddExp", 5, "logaddexp">]> {
  let cppNamespace = "::pleat::array";
}

def Array_Number : Type<CPred<"::pleat::array::isNumber($_self)">,
                        "signless integer or floating-point (at most 64 bits)">;
def Array_Numbers : RankedTensorOf<[Array_Number]>;
def Array_Positions : RankedTensorOf<[I64]>;

// An op fails on sizes that disagree, and so is not speculatable.
class Array_Op<string mnemonic, list<Trait> traits = []>
    : Op<Array_Dialect, mnemonic, !listconcat([NoMemoryEffect], traits)> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Array_SortOp : Array_Op<"sort"> {
  let summary = "A stable sort along one axis";
  let description = [{
    Orders each row by the first `keys` inputs, of which the first counts most. The other inputs
    move with them. The results are the sorted inputs, and then the position that each element
    came from. Equal elements keep their order, also when `descending`.

    NaN is greater than any number, and -0 equals +0. Integers are signed, but for `i1` and the
    keys whose numbers are in `unsigned_keys`.

    ```mlir
    %k, %v, %from = array.sort %keys, %values {axis = 1}
        : (tensor<4x?xf32>, tensor<4x?xi8>) -> (tensor<4x?xf32>, tensor<4x?xi8>, tensor<4x?xi64>)
    ```
  }];
  let arguments = (ins Variadic<Array_Numbers>:$inputs, I64Attr:$axis,
                       DefaultValuedAttr<I64Attr, "1">:$keys, UnitAttr:$descending,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$unsigned_keys);
  let results = (outs Variadic<Array_Numbers>:$sorted, Array_Positions:$positions);
}

def Array_TopKOp : Array_Op<"top_k"> {
  let summary = "The greatest elements along one axis, and their positions";
  let description = [{
    Gives the first `k` elements of a descending `array.sort`, or with `smallest`, of an ascending
    one. So ties go to the lower position. It fails unless `k` is from 0 to the size of the axis.

    ```mlir
    %best, %at = array.top_k %x, %k {axis = 1}
        : (tensor<4x50000xf32>, index) -> (tensor<4x50xf32>, tensor<4x50xi64>)
    ```
  }];
  let arguments = (ins Array_Numbers:$input, Index:$k, I64Attr:$axis, UnitAttr:$smallest,
                       UnitAttr:$is_unsigned);
  let results = (outs Array_Numbers:$values, Array_Positions:$positions);
}

def Array_ScatterOp : Array_Op<"scatter"> {
  let summary = "Combines updates into a tensor, at places that data names";
  let description = [{
    The place of the update at point `p` has, on axis `a` of the target, the sum of two terms:

    - `indices[i][p]`, if `indexed[i]` is `a`. Each index tensor has the rank of the updates, and
      is broadcast along its dimensions whose type says 1.
    - `p[along[a]]`, unless `along[a]` is -1.

    Updates are applied in row-major order, by `set`, `add`, `mul`, `max` or `min`. A place outside
    the target is an error, or with `drop`, is left out.

    ```mlir
    // cache[b, at[s], d] = new[b, s, d]
    %r = array.scatter set %cache, %new, %at {indexed = array<i64: 1>, along = array<i64: 0, -1, 2>}
        : (tensor<2x512x64xf32>, tensor<2x?x64xf32>, tensor<1x?x1xi64>) -> tensor<2x512x64xf32>
    ```
  }];
  let arguments = (ins Array_Combiner:$combiner, Array_Numbers:$target, Array_Numbers:$updates,
                       Variadic<RankedTensorOf<[I8, I16, I32, I64, Index]>>:$indices,
                       DenseI64ArrayAttr:$indexed, DenseI64ArrayAttr:$along, UnitAttr:$drop,
                       UnitAttr:$is_unsigned);
  let results = (outs Array_Numbers:$result);
  let assemblyFormat = "$combiner operands attr-dict `:` functional-type(operands, results)";
}

def Array_ScanOp : Array_Op<"scan"> {
  let summary = "Running sums, products or extremes along one axis";
  let description = [{
    Combines each element with all before it, or with `reverse`, all after it, by `add`, `mul`,
    `max`, `min` or `logaddexp`. An `exclusive` scan leaves the element itself out, and so starts
    with the identity. Floats of fewer than 32 bits are accumulated in `f32`.

    An inclusive `max` or `min` may have a second result: where the extreme was last met.

    ```mlir
    %sums = array.scan add %x {axis = 0} : (tensor<?xf32>) -> tensor<?xf32>
    ```
  }];
  let arguments = (ins Array_Combiner:$combiner, Array_Numbers:$input, I64Attr:$axis,
                       UnitAttr:$reverse, UnitAttr:$exclusive, UnitAttr:$is_unsigned);
  let results = (outs Array_Numbers:$result, Optional<Array_Positions>:$positions);
  let assemblyFormat = "$combiner operands attr-dict `:` functional-type(operands, results)";
}

def Array_AttentionOp : Array_Op<"attention"> {
  let summary = "Scaled dot-product attention";
  let description = [{
    Gives `softmax(mask(cap(scale * query * transpose(key)))) * value`, for a query `[..., L, E]`,
    a key `[..., S, E]` and a value `[..., S, V]` of one rank. Floats of fewer than 32 bits are
    computed in `f32`. With a query of `f32`, the key and the value may be narrower, as a cache is.

    - The last of the leading dimensions counts heads. The key and the value may have fewer, each
      of which serves a run of the query's. Any other leading dimension of theirs whose type says 1
      is broadcast.
    - `scale` is `1 / sqrt(E)` by default, and `cap(s)` is `softcap * tanh(s / softcap)` if given.
    - The mask has the same rank, and is broadcast to `[..., L, S]`. One of floats is added, and
      one of `i1` hides a key where it is false. With `causal`, query `i` sees no key after `i`.
    - With `last` as well, the queries are the last `L` of `S` positions, so query `i` stands at
      `i + S - L`. With a `window`, it sees only so many keys, up to its own.
    - A query that sees no key gives zeros.

    ```mlir
    %r = array.attention %q, %k, %v {causal}
        : (tensor<8x?x64xf32>, tensor<2x?x64xf32>, tensor<2x?x64xf32>) -> tensor<8x?x64xf32>
    ```
  }];
  let arguments = (ins Array_Numbers:$query, Array_Numbers:$key, Array_Numbers:$value,
                       Optional<Array_Numbers>:$mask, OptionalAttr<F64Attr>:$scale,
                       OptionalAttr<F64Attr>:$softcap, UnitAttr:$causal, UnitAttr:$last,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window);
  let results = (outs Array_Numbers:$result);
}

def Array_FftOp : Array_Op<"fft"> {
  let summary = "The discrete Fourier transform along one axis";
  let description = [{
    Gives `y[k]`, the sum over `j` of `x[j] * exp(-2 pi i j k / n)`, for any length `n`. Complex
    numbers are pairs of tensors. With `inverse` the exponent is positive; neither direction is
    scaled.

    ```mlir
    %yr, %yi = array.fft %xr, %xi {axis = 0}
        : (tensor<?xf32>, tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>)
    ```
  }];
  let arguments = (ins RankedTensorOf<[F32, F64]>:$real, RankedTensorOf<[F32, F64]>:$imag,
                       I64Attr:$axis, UnitAttr:$inverse);
  let results = (outs RankedTensorOf<[F32, F64]>:$real_result,
                      RankedTensorOf<[F32, F64]>:$imag_result);
}

def Array_ThreefryOp : Array_Op<"threefry"> {
  let summary = "Random bits, as a function of a key and a counter";
  let description = [{
    Applies Threefry-2x32 with 20 rounds, as JAX does, to each element. The two halves of the key
    have the shape of the counters, or no dimensions.

    ```mlir
    %low, %high = array.threefry %key0, %key1, %counter0, %counter1
        : (tensor<i32>, tensor<i32>, tensor<?xi32>, tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>)
    ```
  }];
  let arguments = (ins RankedTensorOf<[I32]>:$key0, RankedTensorOf<[I32]>:$key1,
                       RankedTensorOf<[I32]>:$counter0, RankedTensorOf<[I32]>:$counter1);
  let results = (outs RankedTensorOf<[I32]>:$bits0, RankedTensorOf<[I32]>:$bits1);
}

def Array_NonzeroOp : Array_Op<"nonzero"> {
  let summary = "The places of the true elements";
  let description = [{
    Gives a row of indices for each true element, in row-major order.

    ```mlir
    %places = array.nonzero %mask : (tensor<4x?xi1>) -> tensor<?x2xi64>
    ```
  }];
  let arguments = (ins RankedTensorOf<[I1]>:$mask);
  let results = (outs Array_Positions:$result);
}

#endif // PLEAT_DIALECT_ARRAY_ARRAY_TD
