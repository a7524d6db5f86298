# Ops for `pleat run --ops examples/ops.yaml`; docs/reference/dialects/compute.md describes the format.
version: 1
ops:
  - name: leaky_relu
    doc: Scales the negative elements by alpha.
    attrs: {alpha: 0.01}
    def: Y[...] = select(X[...] < 0, X[...] * alpha, X[...])

  - name: distances
    doc: The squared distance between each row of P and each row of Q.
    def: D[i, j] += (P[i, k] - Q[j, k]) * (P[i, k] - Q[j, k])

  - name: moving_max
    doc: The maximum of each window, of which W gives only the length.
    attrs: {stride: 1}
    def: Y[i] max= X[i * stride + k] over W[k]
