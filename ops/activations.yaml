# The elementwise layers of neural networks. These entries may call those of arithmetic.yaml.
# Stored programs use these definitions, so none may change its meaning.

version: 1
ops:
  - name: relu
    doc: X, or 0 if it is negative.
    def: O[...] = select(X[...] < 0, 0, X[...])
  - name: leaky_relu
    doc: X, times its slope if it is negative.
    def: O[...] = select(X[...] < 0, X[...] * slope[...], X[...])
  - name: elu
    doc: The exponential linear unit, and with other attributes SELU and CELU.
    def: O[...] = scale * select(X[...] > 0, X[...], alpha * expm1(X[...] * input_scale))
    attrs: {alpha: 1.0, scale: 1.0, input_scale: 1.0}
  - name: sigmoid
    doc: The logistic function.
    def: O[...] = 1 / (1 + exp(-X[...]))
  - name: log_sigmoid
    doc: The logarithm of the logistic function.
    def: O[...] = min(X[...], 0) - log1p(exp(-abs(X[...])))
  - name: hard_sigmoid
    doc: A straight line between 0 and 1.
    def: O[...] = clamp(alpha * X[...] + beta, 0, 1)
    attrs: {alpha: 0.16666666666666666, beta: 0.5}
  - name: hard_swish
    doc: X times its hard sigmoid.
    def: O[...] = X[...] * hard_sigmoid(X[...])
  - name: silu
    doc: X times its logistic function.
    def: O[...] = X[...] / (1 + exp(-X[...]))
  - name: gelu
    doc: X times the probability that a normal variable is less.
    def: O[...] = X[...] * 0.5 * (1 + erf(X[...] * 0.7071067811865476))
  - name: gelu_tanh
    doc: The approximation of gelu by a hyperbolic tangent.
    def: x = X[...]; O[...] = x * 0.5 * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))
  - name: softplus
    doc: The logarithm of one plus the exponential.
    def: O[...] = max(X[...], 0) + log1p(exp(-abs(X[...])))
  - name: softsign
    doc: X over one plus its magnitude.
    def: O[...] = X[...] / (1 + abs(X[...]))
  - name: mish
    doc: X times the hyperbolic tangent of its softplus.
    def: O[...] = X[...] * tanh(softplus(X[...]))

  # Quantization

  - name: quantize
    doc: The nearest step, the even one of two, from its zero point and within low and high. NaN gives low.
    def: O[...] = min(max_number(roundeven(X[...] / scale[...]) + zero[...], low[...]), high[...])
  - name: dequantize
    doc: The value of a step.
    def: O[...] = (X[...] - zero[...]) * scale[...]
    ins: [X, scale, zero]

  # The weight of an element at a distance, in interpolation

  - name: linear_weight
    doc: A triangle that reaches one element to each side.
    def: O[...] = max(1 - abs(X[...]), 0)
  - name: cubic_weight
    doc: Keys' cubic kernel, which has this slope at a distance of 1.
    def: >-
      d = abs(X[...]);
      O[...] = select(d >= 2, 0, select(d > 1, slope * (d - 1) * (d - 2) * (d - 2), poly(d, 1, 0, -3 - slope, slope + 2)))
    attrs: {slope: -0.75}
