# A format that is not built in, for `pleat generate --ops examples/formats.yaml`.
version: 1
ops:
  - name: gguf.tq2_0
    doc: 256 codes of 2 bits that stand for -1, 0 and 1, and then a scale.
    def: >
      code = bits(B[..., j / 128 * 32 + j % 32], index(j) / 32 % 4 * 2, 2);
      O[..., j] = half(B[..., 64], B[..., 65]) * (code - 1)
