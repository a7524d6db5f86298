# The built-in ops of the compute dialect; docs/reference/dialects/compute.md describes the format.
# An op that linalg also has keeps linalg's name, order of operands and conversions.
# Stored programs use these definitions, so none may change its meaning.

version: 1
ops:
  # Elementwise

  - name: copy
    doc: Each element, converted to the output's type.
    def: O[...] = cast(X[...])
  - name: fill
    doc: One value everywhere.
    def: O[...] = cast(value)
  - name: fill_rng_2d
    doc: Pseudo-random numbers from low to high, by a linear congruential generator.
    def: O[m, n] = f64(low + (high - low) * 2.3283064e-10 * (2147483647 + i32((index(n) + (index(m) + seed) * 1103515245 + 12345) * 1103515245 + 12345)))
  - name: abs
    doc: Absolute value.
    def: O[...] = abs(X[...])
  - name: ceil
    doc: Rounds up.
    def: O[...] = ceil(X[...])
  - name: erf
    doc: The error function.
    def: O[...] = erf(X[...])
  - name: exp
    doc: The exponential.
    def: O[...] = exp(X[...])
  - name: floor
    doc: Rounds down.
    def: O[...] = floor(X[...])
  - name: log
    doc: The natural logarithm.
    def: O[...] = log(X[...])
  - name: negf
    doc: Negation.
    def: O[...] = -X[...]
  - name: reciprocal
    doc: One over each element.
    def: O[...] = 1 / X[...]
  - name: round
    doc: Rounds to the nearest whole number, and halves away from zero.
    def: O[...] = round(X[...])
  - name: rsqrt
    doc: One over the square root.
    def: O[...] = rsqrt(X[...])
  - name: sqrt
    doc: The square root.
    def: O[...] = sqrt(X[...])
  - name: square
    doc: Each element times itself.
    def: O[...] = X[...] * X[...]
  - name: tanh
    doc: The hyperbolic tangent.
    def: O[...] = tanh(X[...])
  - name: add
    doc: Sum.
    def: O[...] = X[...] + Y[...]
  - name: sub
    doc: Difference.
    def: O[...] = X[...] - Y[...]
  - name: mul
    doc: Product.
    def: O[...] = X[...] * Y[...]
  - name: div
    doc: Quotient. That of integers is rounded towards zero.
    def: O[...] = X[...] / Y[...]
  - name: div_unsigned
    doc: Quotient of unsigned integers.
    def: O[...] = unsigned(X[...] / Y[...])
  - name: max
    doc: The greater of two; NaN if either is.
    def: O[...] = max(X[...], Y[...])
  - name: min
    doc: The lesser of two; NaN if either is.
    def: O[...] = min(X[...], Y[...])
  - name: powf
    doc: X to the power Y.
    def: O[...] = pow(X[...], Y[...])
  - name: atan2
    doc: The angle of the point (X, Y).
    def: O[...] = atan2(Y[...], X[...])
  - name: select
    doc: X where the condition holds, and Y elsewhere.
    def: O[...] = select(Condition[...], X[...], Y[...])

  # Movement and reductions

  - name: transpose
    doc: Exchanges the last two dimensions.
    def: O[..., n, m] = cast(X[..., m, n])
  - name: broadcast
    doc: Repeats each element along a new last dimension.
    def: O[..., n] = cast(X[...])
  - name: reduce_sum
    doc: Sum along the last dimension.
    def: O[...] += cast(X[..., k])
  - name: reduce_product
    doc: Product along the last dimension.
    def: O[...] *= cast(X[..., k])
  - name: reduce_max
    doc: Maximum along the last dimension.
    def: O[...] max= cast(X[..., k])
  - name: reduce_min
    doc: Minimum along the last dimension.
    def: O[...] min= cast(X[..., k])

  # Contractions

  - name: dot
    doc: Inner product.
    def: C[] += cast(A[k]) * cast(B[k])
  - name: matvec
    doc: Matrix times vector.
    def: C[m] += cast(A[m, k]) * cast(B[k])
  - name: vecmat
    doc: Vector times matrix.
    def: C[n] += cast(A[k]) * cast(B[k, n])
  - name: matmul
    doc: Matrix product.
    def: C[m, n] += cast(A[m, k]) * cast(B[k, n])
  - name: matmul_transpose_a
    doc: Matrix product, with A stored transposed.
    def: C[m, n] += cast(A[k, m]) * cast(B[k, n])
  - name: matmul_transpose_b
    doc: Matrix product, with B stored transposed.
    def: C[m, n] += cast(A[m, k]) * cast(B[n, k])
  - name: quantized_matmul
    doc: Matrix product, less the zero points zA and zB.
    ins: [A, B, zA, zB]
    def: C[m, n] += (cast(A[m, k]) - cast(zA)) * (cast(B[k, n]) - cast(zB))
  - name: mmt4d
    doc: Product of tiled matrices, with B stored transposed.
    def: C[m, n, m0, n0] += cast(A[m, k, m0, k0]) * cast(B[n, k, n0, k0])
  - name: batch_matvec
    doc: Matrix times vector, for each b.
    def: C[b, m] += cast(A[b, m, k]) * cast(B[b, k])
  - name: batch_vecmat
    doc: Vector times matrix, for each b.
    def: C[b, n] += cast(A[b, k]) * cast(B[b, k, n])
  - name: batch_matmul
    doc: Matrix product, for each b.
    def: C[b, m, n] += cast(A[b, m, k]) * cast(B[b, k, n])
  - name: batch_matmul_transpose_a
    doc: Matrix product for each b, with A stored transposed.
    def: C[b, m, n] += cast(A[b, k, m]) * cast(B[b, k, n])
  - name: batch_matmul_transpose_b
    doc: Matrix product for each b, with B stored transposed.
    def: C[b, m, n] += cast(A[b, m, k]) * cast(B[b, n, k])
  - name: quantized_batch_matmul
    doc: Matrix product for each b, less the zero points zA and zB.
    ins: [A, B, zA, zB]
    def: C[b, m, n] += (cast(A[b, m, k]) - cast(zA)) * (cast(B[b, k, n]) - cast(zB))
  - name: batch_mmt4d
    doc: Product of tiled matrices for each b, with B stored transposed.
    def: C[b, m, n, m0, n0] += cast(A[b, m, k, m0, k0]) * cast(B[b, n, k, n0, k0])
  - name: batch_reduce_matmul
    doc: Sum of the matrix products over b.
    def: C[m, n] += cast(A[b, m, k]) * cast(B[b, k, n])

  # Convolutions. n is the batch, c an input channel, f a filter, g a group and m a multiplier.

  - name: conv_1d
    doc: 1-D convolution without channels.
    def: O[w] += cast(I[w + kw]) * cast(K[kw])
  - name: conv_2d
    doc: 2-D convolution without channels.
    def: O[h, w] += cast(I[h + kh, w + kw]) * cast(K[kh, kw])
  - name: conv_3d
    doc: 3-D convolution without channels.
    def: O[d, h, w] += cast(I[d + kd, h + kh, w + kw]) * cast(K[kd, kh, kw])
  - name: conv_1d_nwc_wcf
    doc: 1-D convolution, channels last.
    attrs: &1d {strides: [1], dilations: [1]}
    def: O[n, w, f] += cast(I[n, w*strides[0] + kw*dilations[0], c]) * cast(K[kw, c, f])
  - name: conv_1d_ncw_fcw
    doc: 1-D convolution, channels first.
    attrs: *1d
    def: O[n, f, w] += cast(I[n, c, w*strides[0] + kw*dilations[0]]) * cast(K[f, c, kw])
  - name: conv_2d_nhwc_hwcf
    doc: 2-D convolution, channels last.
    attrs: &2d {strides: [1, 1], dilations: [1, 1]}
    def: O[n, h, w, f] += cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) * cast(K[kh, kw, c, f])
  - name: conv_2d_nhwc_hwcf_q
    doc: 2-D convolution, channels last, less the zero points zI and zK.
    attrs: *2d
    ins: [I, K, zI, zK]
    def: O[n, h, w, f] += (cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) - cast(zI)) * (cast(K[kh, kw, c, f]) - cast(zK))
  - name: conv_2d_nhwc_fhwc
    doc: 2-D convolution, channels last.
    attrs: *2d
    def: O[n, h, w, f] += cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) * cast(K[f, kh, kw, c])
  - name: conv_2d_nhwc_fhwc_q
    doc: 2-D convolution, channels last, less the zero points zI and zK.
    attrs: *2d
    ins: [I, K, zI, zK]
    def: O[n, h, w, f] += (cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) - cast(zI)) * (cast(K[f, kh, kw, c]) - cast(zK))
  - name: conv_2d_nchw_fchw
    doc: 2-D convolution, channels first.
    attrs: *2d
    def: O[n, f, h, w] += cast(I[n, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) * cast(K[f, c, kh, kw])
  - name: conv_2d_nchw_fchw_q
    doc: 2-D convolution, channels first, less the zero points zI and zK.
    attrs: *2d
    ins: [I, K, zI, zK]
    def: O[n, f, h, w] += (cast(I[n, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) - cast(zI)) * (cast(K[f, c, kh, kw]) - cast(zK))
  - name: conv_2d_ngchw_fgchw
    doc: Grouped 2-D convolution, channels first.
    attrs: *2d
    def: O[n, g, f, h, w] += cast(I[n, g, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) * cast(K[f, g, c, kh, kw])
  - name: conv_2d_ngchw_gfchw
    doc: Grouped 2-D convolution, channels first.
    attrs: *2d
    def: O[n, g, f, h, w] += cast(I[n, g, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) * cast(K[g, f, c, kh, kw])
  - name: conv_2d_ngchw_gfchw_q
    doc: Grouped 2-D convolution, channels first, less the zero points zI and zK.
    attrs: *2d
    ins: [I, K, zI, zK]
    def: O[n, g, f, h, w] += (cast(I[n, g, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) - cast(zI)) * (cast(K[g, f, c, kh, kw]) - cast(zK))
  - name: conv_2d_nhwgc_gfhwc
    doc: Grouped 2-D convolution, channels last.
    attrs: *2d
    def: O[n, h, w, g, f] += cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], g, c]) * cast(K[g, f, kh, kw, c])
  - name: conv_2d_nhwgc_gfhwc_q
    doc: Grouped 2-D convolution, channels last, less the zero points zI and zK.
    attrs: *2d
    ins: [I, K, zI, zK]
    def: O[n, h, w, g, f] += (cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], g, c]) - cast(zI)) * (cast(K[g, f, kh, kw, c]) - cast(zK))
  - name: conv_3d_ndhwc_dhwcf
    doc: 3-D convolution, channels last.
    attrs: &3d {strides: [1, 1, 1], dilations: [1, 1, 1]}
    def: O[n, d, h, w, f] += cast(I[n, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2], c]) * cast(K[kd, kh, kw, c, f])
  - name: conv_3d_ndhwc_dhwcf_q
    doc: 3-D convolution, channels last, less the zero points zI and zK.
    attrs: *3d
    ins: [I, K, zI, zK]
    def: O[n, d, h, w, f] += (cast(I[n, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2], c]) - cast(zI)) * (cast(K[kd, kh, kw, c, f]) - cast(zK))
  - name: conv_3d_ncdhw_fcdhw
    doc: 3-D convolution, channels first.
    attrs: *3d
    def: O[n, f, d, h, w] += cast(I[n, c, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2]]) * cast(K[f, c, kd, kh, kw])
  - name: depthwise_conv_1d_nwc_wc
    doc: 1-D convolution of each channel, channels last.
    attrs: *1d
    def: O[n, w, c] += cast(I[n, w*strides[0] + kw*dilations[0], c]) * cast(K[kw, c])
  - name: depthwise_conv_1d_ncw_cw
    doc: 1-D convolution of each channel, channels first.
    attrs: *1d
    def: O[n, c, w] += cast(I[n, c, w*strides[0] + kw*dilations[0]]) * cast(K[c, kw])
  - name: depthwise_conv_1d_nwc_wcm
    doc: 1-D convolution of each channel with several filters, channels last.
    attrs: *1d
    def: O[n, w, c, m] += cast(I[n, w*strides[0] + kw*dilations[0], c]) * cast(K[kw, c, m])
  - name: depthwise_conv_2d_nhwc_hwc
    doc: 2-D convolution of each channel, channels last.
    attrs: *2d
    def: O[n, h, w, c] += cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) * cast(K[kh, kw, c])
  - name: depthwise_conv_2d_nhwc_hwc_q
    doc: 2-D convolution of each channel, channels last, less the zero points zI and zK.
    attrs: *2d
    ins: [I, K, zI, zK]
    def: O[n, h, w, c] += (cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) - cast(zI)) * (cast(K[kh, kw, c]) - cast(zK))
  - name: depthwise_conv_2d_nchw_chw
    doc: 2-D convolution of each channel, channels first.
    attrs: *2d
    def: O[n, c, h, w] += cast(I[n, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) * cast(K[c, kh, kw])
  - name: depthwise_conv_2d_nhwc_hwcm
    doc: 2-D convolution of each channel with several filters, channels last.
    attrs: *2d
    def: O[n, h, w, c, m] += cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) * cast(K[kh, kw, c, m])
  - name: depthwise_conv_2d_nhwc_hwcm_q
    doc: 2-D convolution of each channel with several filters, channels last, less the zero points zI and zK.
    attrs: *2d
    ins: [I, K, zI, zK]
    def: O[n, h, w, c, m] += (cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) - cast(zI)) * (cast(K[kh, kw, c, m]) - cast(zK))
  - name: depthwise_conv_3d_ndhwc_dhwc
    doc: 3-D convolution of each channel, channels last.
    attrs: *3d
    def: O[n, d, h, w, c] += cast(I[n, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2], c]) * cast(K[kd, kh, kw, c])
  - name: depthwise_conv_3d_ncdhw_cdhw
    doc: 3-D convolution of each channel, channels first.
    attrs: *3d
    def: O[n, c, d, h, w] += cast(I[n, c, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2]]) * cast(K[c, kd, kh, kw])
  - name: depthwise_conv_3d_ndhwc_dhwcm
    doc: 3-D convolution of each channel with several filters, channels last.
    attrs: *3d
    def: O[n, d, h, w, c, m] += cast(I[n, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2], c]) * cast(K[kd, kh, kw, c, m])

  # Pooling. Only the shape of the window W is used.

  - name: pooling_nwc_sum
    doc: Sum of each 1-D window, channels last.
    attrs: *1d
    def: O[n, w, c] += cast(I[n, w*strides[0] + kw*dilations[0], c]) over W[kw]
  - name: pooling_nwc_max
    doc: Maximum of each 1-D window, channels last.
    attrs: *1d
    def: O[n, w, c] max= cast(I[n, w*strides[0] + kw*dilations[0], c]) over W[kw]
  - name: pooling_nwc_max_unsigned
    doc: Unsigned maximum of each 1-D window, channels last.
    attrs: *1d
    def: O[n, w, c] max= unsigned(cast(I[n, w*strides[0] + kw*dilations[0], c])) over W[kw]
  - name: pooling_nwc_min
    doc: Minimum of each 1-D window, channels last.
    attrs: *1d
    def: O[n, w, c] min= cast(I[n, w*strides[0] + kw*dilations[0], c]) over W[kw]
  - name: pooling_nwc_min_unsigned
    doc: Unsigned minimum of each 1-D window, channels last.
    attrs: *1d
    def: O[n, w, c] min= unsigned(cast(I[n, w*strides[0] + kw*dilations[0], c])) over W[kw]
  - name: pooling_ncw_sum
    doc: Sum of each 1-D window, channels first.
    attrs: *1d
    def: O[n, c, w] += cast(I[n, c, w*strides[0] + kw*dilations[0]]) over W[kw]
  - name: pooling_ncw_max
    doc: Maximum of each 1-D window, channels first.
    attrs: *1d
    def: O[n, c, w] max= cast(I[n, c, w*strides[0] + kw*dilations[0]]) over W[kw]
  - name: pooling_nhwc_sum
    doc: Sum of each 2-D window, channels last.
    attrs: *2d
    def: O[n, h, w, c] += cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) over W[kh, kw]
  - name: pooling_nhwc_max
    doc: Maximum of each 2-D window, channels last.
    attrs: *2d
    def: O[n, h, w, c] max= cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) over W[kh, kw]
  - name: pooling_nhwc_max_unsigned
    doc: Unsigned maximum of each 2-D window, channels last.
    attrs: *2d
    def: O[n, h, w, c] max= unsigned(cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c])) over W[kh, kw]
  - name: pooling_nhwc_min
    doc: Minimum of each 2-D window, channels last.
    attrs: *2d
    def: O[n, h, w, c] min= cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c]) over W[kh, kw]
  - name: pooling_nhwc_min_unsigned
    doc: Unsigned minimum of each 2-D window, channels last.
    attrs: *2d
    def: O[n, h, w, c] min= unsigned(cast(I[n, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1], c])) over W[kh, kw]
  - name: pooling_nchw_sum
    doc: Sum of each 2-D window, channels first.
    attrs: *2d
    def: O[n, c, h, w] += cast(I[n, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) over W[kh, kw]
  - name: pooling_nchw_max
    doc: Maximum of each 2-D window, channels first.
    attrs: *2d
    def: O[n, c, h, w] max= cast(I[n, c, h*strides[0] + kh*dilations[0], w*strides[1] + kw*dilations[1]]) over W[kh, kw]
  - name: pooling_ndhwc_sum
    doc: Sum of each 3-D window, channels last.
    attrs: *3d
    def: O[n, d, h, w, c] += cast(I[n, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2], c]) over W[kd, kh, kw]
  - name: pooling_ndhwc_max
    doc: Maximum of each 3-D window, channels last.
    attrs: *3d
    def: O[n, d, h, w, c] max= cast(I[n, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2], c]) over W[kd, kh, kw]
  - name: pooling_ndhwc_min
    doc: Minimum of each 3-D window, channels last.
    attrs: *3d
    def: O[n, d, h, w, c] min= cast(I[n, d*strides[0] + kd*dilations[0], h*strides[1] + kh*dilations[1], w*strides[2] + kw*dilations[2], c]) over W[kd, kh, kw]
