# Elementwise arithmetic that the frameworks share. These entries may call those of builtin.yaml.
# Stored programs use these definitions, so none may change its meaning.

version: 1
ops:
  # Functions

  - name: neg
    doc: The negation.
    def: O[...] = -X[...]
  - name: sin
    doc: The sine.
    def: O[...] = sin(X[...])
  - name: cos
    doc: The cosine.
    def: O[...] = cos(X[...])
  - name: tan
    doc: The tangent.
    def: O[...] = tan(X[...])
  - name: asin
    doc: The inverse sine.
    def: O[...] = asin(X[...])
  - name: acos
    doc: The inverse cosine.
    def: O[...] = acos(X[...])
  - name: atan
    doc: The inverse tangent.
    def: O[...] = atan(X[...])
  - name: sinh
    doc: The hyperbolic sine.
    def: O[...] = sinh(X[...])
  - name: cosh
    doc: The hyperbolic cosine.
    def: O[...] = cosh(X[...])
  - name: asinh
    doc: The inverse hyperbolic sine.
    def: O[...] = asinh(X[...])
  - name: acosh
    doc: The inverse hyperbolic cosine.
    def: O[...] = acosh(X[...])
  - name: atanh
    doc: The inverse hyperbolic tangent.
    def: O[...] = atanh(X[...])
  - name: erfc
    doc: The complementary error function.
    def: O[...] = erfc(X[...])
  - name: exp2
    doc: The power of two.
    def: O[...] = exp2(X[...])
  - name: expm1
    doc: The exponential, less one.
    def: O[...] = expm1(X[...])
  - name: log2
    doc: The binary logarithm.
    def: O[...] = log2(X[...])
  - name: log10
    doc: The decimal logarithm.
    def: O[...] = log10(X[...])
  - name: log1p
    doc: The logarithm of one more.
    def: O[...] = log1p(X[...])
  - name: cbrt
    doc: The cube root.
    def: O[...] = cbrt(X[...])
  - name: trunc
    doc: The integer part.
    def: O[...] = trunc(X[...])
  - name: roundeven
    doc: The nearest integer, the even one of two.
    def: O[...] = roundeven(X[...])
  - name: ctlz
    doc: The count of leading zeros.
    def: O[...] = ctlz(X[...])
  - name: ctpop
    doc: The count of ones.
    def: O[...] = ctpop(X[...])
  - name: conj
    doc: The complex conjugate.
    def: O[...] = conj(X[...])
  - name: copysign
    doc: The magnitude of X with the sign of Y.
    def: O[...] = copysign(X[...], Y[...])
  - name: fma
    doc: X times Y plus Z, rounded once.
    def: O[...] = fma(X[...], Y[...], Z[...])
  - name: ipow
    doc: An integer to the power of an integer.
    def: O[...] = ipow(X[...], Y[...])
  - name: real
    doc: The real part.
    def: O[...] = re(X[...])
  - name: imag
    doc: The imaginary part.
    def: O[...] = im(X[...])
  - name: complex
    doc: A complex number from its parts.
    def: O[...] = complex(X[...], Y[...])
  - name: sign
    doc: -1, 0 or 1. A zero and NaN stay as they are.
    def: O[...] = select(X[...] > 0, 1, select(X[...] < 0, 0 - cast(X[...] < 0), X[...]))
  - name: clamp
    doc: X, or the bound that it lies beyond. NaN stays.
    def: raised = select(X[...] < low[...], low[...], X[...]); O[...] = select(raised > high[...], high[...], raised)
  - name: max_number
    doc: The greater, or the one that is not NaN.
    def: O[...] = select(or(X[...] != X[...], Y[...] > X[...]), Y[...], X[...])
  - name: min_number
    doc: The less, or the one that is not NaN.
    def: O[...] = select(or(X[...] != X[...], Y[...] < X[...]), Y[...], X[...])
  - name: unbias
    doc: A sum of squares over its degrees of freedom.
    def: O[...] = X[...] / max(count[...] - correction[...], 0)

  # Tests

  - name: eq
    doc: Whether X is equal to Y.
    def: O[...] = X[...] == Y[...]
  - name: ne
    doc: Whether X is not equal to Y.
    def: O[...] = X[...] != Y[...]
  - name: lt
    doc: Whether X is less than Y.
    def: O[...] = X[...] < Y[...]
  - name: le
    doc: Whether X is at most Y.
    def: O[...] = X[...] <= Y[...]
  - name: gt
    doc: Whether X is greater than Y.
    def: O[...] = X[...] > Y[...]
  - name: ge
    doc: Whether X is at least Y.
    def: O[...] = X[...] >= Y[...]
  - name: complex_eq
    doc: Whether two complex numbers are equal.
    def: O[...] = and(re(X[...]) == re(Y[...]), im(X[...]) == im(Y[...]))
  - name: is_nan
    doc: Whether X is NaN.
    def: O[...] = X[...] != X[...]
  - name: is_inf
    doc: Whether X is infinite.
    def: O[...] = abs(X[...]) == f32(1.0 / 0.0)
  - name: is_finite
    doc: Whether X is neither infinite nor NaN.
    def: O[...] = abs(X[...]) < f32(1.0 / 0.0)
  - name: sign_bit
    doc: Whether the sign of a float is set.
    def: O[...] = copysign(1, X[...]) < 0

  # Division

  - name: rem
    doc: The remainder with the sign of X.
    def: O[...] = X[...] % Y[...]
  - name: mod
    doc: The remainder with the sign of Y.
    def: r = X[...] % Y[...]; O[...] = select(and(r != 0, (r < 0) != (Y[...] < 0)), r + Y[...], r)
  - name: floor_div
    doc: The quotient of integers, rounded down.
    def: r = X[...] % Y[...]; O[...] = X[...] / Y[...] - and(r != 0, (r < 0) != (Y[...] < 0))
  - name: floor_divf
    doc: The quotient of floats, rounded down, that goes with mod.
    def: >-
      r = X[...] % Y[...];
      q = (X[...] - r) / Y[...] - and(r != 0, (r < 0) != (Y[...] < 0));
      O[...] = select(Y[...] == 0, X[...] / Y[...], select(q == 0, copysign(0, X[...] / Y[...]), round(q)))

  # Bits

  - name: and
    doc: The bitwise and.
    def: O[...] = and(X[...], Y[...])
  - name: or
    doc: The bitwise or.
    def: O[...] = or(X[...], Y[...])
  - name: xor
    doc: The bitwise exclusive or.
    def: O[...] = xor(X[...], Y[...])
  - name: bit_width
    doc: The number of bits in the type of X.
    def: O[...] = ctlz(xor(X[...], X[...]))
  - name: shift_left
    doc: A shift by the width or more, or by a negative count, gives 0.
    def: width = bit_width(X[...]); O[...] = select(unsigned(Y[...] < width), shl(X[...], and(Y[...], width - 1)), 0)
  - name: shift_right_logical
    doc: Shifts zeros in. A shift by the width or more, or by a negative count, gives 0.
    def: width = bit_width(X[...]); O[...] = select(unsigned(Y[...] < width), unsigned(shr(X[...], and(Y[...], width - 1))), 0)
  - name: shift_right
    doc: Repeats the sign bit, which is all that a long or a negative shift leaves.
    def: width = bit_width(X[...]); O[...] = shr(X[...], select(unsigned(Y[...] < width), Y[...], width - 1))

  # Positions in an axis of n elements

  - name: wrap_index
    doc: Counts a negative position from the end.
    def: O[...] = select(I[...] < 0, I[...] + n[...], I[...])
  - name: pad_edge
    doc: The nearest position inside.
    def: O[...] = clamp(I[...], 0, n[...] - 1)
  - name: pad_wrap
    doc: The position inside, if the axis repeats.
    def: O[...] = mod(I[...], n[...])
  - name: pad_reflect
    doc: The position inside, if the axis is mirrored at its first and last elements.
    def: period = max(2 * n[...] - 2, 1); r = mod(I[...], period); O[...] = min(r, period - r)
    ins: [I, n]
  - name: pad_symmetric
    doc: The position inside, if the axis is mirrored at its ends.
    def: r = mod(I[...], 2 * n[...]); O[...] = min(r, 2 * n[...] - 1 - r)
