# Written for release 0.1, like the other files here. Every later release must read them unchanged.
version: 1
ops:
  - name: scaled_windows
    doc: >
      The sum of each window,
      scaled and shifted.
    attrs: &window {steps: [1, 1], scale: 1.0}
    ins: [W, X, shift]
    def: "O[..., i] += f32(X[..., i * steps[0] + k * steps[1]]) * scale + shift over W[k]"
  - name: net.least
    attrs: *window
    def: O[] min= select(X[...] > scale, X[...], 100 + abs(-1))
