# Formats of quantized weights. Each op decodes the bytes B of a block into its elements, and has
# the name of a type of GGUF's. docs/using/generating.md says how to add one.
# Stored programs use these definitions, so none may change its meaning.

version: 1
ops:
  - name: half
    doc: The f16 whose bytes these are.
    def: O[...] = asfloat(i16(bits(Low[...], 0, 8) + 256 * bits(High[...], 0, 8)))

  # Blocks of 32

  - name: gguf.q4_0
    doc: A scale, and codes of 4 bits.
    def: O[..., j] = half(B[..., 0], B[..., 1]) * (bits(B[..., 2 + j % 16], index(j) / 16 * 4, 4) - 8)
  - name: gguf.q4_1
    doc: A scale, an offset, and codes of 4 bits.
    def: >
      code = bits(B[..., 4 + j % 16], index(j) / 16 * 4, 4);
      O[..., j] = half(B[..., 0], B[..., 1]) * code + half(B[..., 2], B[..., 3])
  - name: gguf.q5_0
    doc: A scale, and codes of 5 bits.
    def: >
      code = bits(B[..., 6 + j % 16], index(j) / 16 * 4, 4) + 16 * bits(B[..., 2 + j / 8], index(j) % 8, 1);
      O[..., j] = half(B[..., 0], B[..., 1]) * (code - 16)
  - name: gguf.q5_1
    doc: A scale, an offset, and codes of 5 bits.
    def: >
      code = bits(B[..., 8 + j % 16], index(j) / 16 * 4, 4) + 16 * bits(B[..., 4 + j / 8], index(j) % 8, 1);
      O[..., j] = half(B[..., 0], B[..., 1]) * code + half(B[..., 2], B[..., 3])
  - name: gguf.q8_0
    doc: A scale, and signed bytes.
    def: O[..., j] = half(B[..., 0], B[..., 1]) * B[..., 2 + j]
  - name: gguf.q8_1
    doc: A scale, a sum that decoding does not need, and signed bytes.
    def: O[..., j] = half(B[..., 0], B[..., 1]) * B[..., 4 + j]
  - name: gguf.iq4_nl
    doc: A scale, and 4 bits that pick one of 16 uneven levels.
    def: >
      code = bits(B[..., 2 + j % 16], index(j) / 16 * 4, 4);
      level = pick(code, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
      O[..., j] = half(B[..., 0], B[..., 1]) * level
  - name: gguf.mxfp4
    doc: A power of two, and floats of 4 bits.
    def: >
      e = bits(B[..., 0], 0, 8);
      halved = asfloat(i32(select(e < 2, shl(2097152, and(e, 1)), shl(e - 1, 23))));
      code = bits(B[..., 1 + j % 16], index(j) / 16 * 4, 4);
      O[..., j] = halved * pick(code, 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)

  # Blocks of 256, in groups that each have a small scale of their own

  - name: gguf.q2_k
    doc: Codes of 2 bits, in groups of 16 with a scale and an offset of 4 bits each.
    def: >
      code = bits(B[..., 16 + j / 128 * 32 + j % 32], index(j) / 32 % 4 * 2, 2);
      scale = half(B[..., 80], B[..., 81]) * bits(B[..., j / 16], 0, 4);
      O[..., j] = scale * code - half(B[..., 82], B[..., 83]) * bits(B[..., j / 16], 4, 4)
  - name: gguf.q3_k
    doc: Codes of 3 bits, in groups of 16 with a scale of 6 bits.
    def: >
      code = bits(B[..., 32 + j / 128 * 32 + j % 32], index(j) / 32 % 4 * 2, 2)
        + 4 * bits(B[..., j % 32], index(j) / 32, 1);
      scale = bits(B[..., 96 + j / 16 % 8], index(j) / 128 * 4, 4)
        + 16 * bits(B[..., 104 + j / 16 % 4], index(j) / 64 * 2, 2);
      O[..., j] = half(B[..., 108], B[..., 109]) * (scale - 32) * (code - 4)
  - name: six_bits
    doc: A scale or an offset of Q4_K and Q5_K, from its byte and the 4 low bits of a late group.
    def: O[...] = i32(select(IsLate[...], Low[...] + 16 * bits(Byte[...], 6, 2), bits(Byte[...], 0, 6)))
  - name: gguf.q4_k
    doc: Codes of 4 bits, in groups of 32 with a scale and an offset of 6 bits each.
    def: >
      code = bits(B[..., 16 + j / 64 * 32 + j % 32], index(j) / 32 % 2 * 4, 4);
      scale = i32(six_bits(index(j) / 128, bits(B[..., 12 + j / 32 % 4], 0, 4), B[..., 4 + j / 32 % 4]));
      offset = i32(six_bits(index(j) / 128, bits(B[..., 12 + j / 32 % 4], 4, 4), B[..., 8 + j / 32 % 4]));
      O[..., j] = half(B[..., 0], B[..., 1]) * scale * code - half(B[..., 2], B[..., 3]) * offset
  - name: gguf.q5_k
    doc: Codes of 5 bits, in groups of 32 with a scale and an offset of 6 bits each.
    def: >
      code = bits(B[..., 48 + j / 64 * 32 + j % 32], index(j) / 32 % 2 * 4, 4)
        + 16 * bits(B[..., 16 + j % 32], index(j) / 32, 1);
      scale = i32(six_bits(index(j) / 128, bits(B[..., 12 + j / 32 % 4], 0, 4), B[..., 4 + j / 32 % 4]));
      offset = i32(six_bits(index(j) / 128, bits(B[..., 12 + j / 32 % 4], 4, 4), B[..., 8 + j / 32 % 4]));
      O[..., j] = half(B[..., 0], B[..., 1]) * scale * code - half(B[..., 2], B[..., 3]) * offset
  - name: gguf.q6_k
    doc: Codes of 6 bits, in groups of 16 with a signed byte for a scale.
    def: >
      code = bits(B[..., j / 128 * 64 + j % 64], index(j) / 64 % 2 * 4, 4)
        + 16 * bits(B[..., 128 + j / 128 * 32 + j % 32], index(j) / 32 % 4 * 2, 2);
      O[..., j] = half(B[..., 208], B[..., 209]) * B[..., 192 + j / 16] * (code - 32)
  - name: gguf.iq4_xs
    doc: The levels of IQ4_NL, in groups of 32 with a scale of 6 bits.
    def: >
      code = bits(B[..., 8 + j / 32 * 16 + j % 16], index(j) / 16 % 2 * 4, 4);
      level = pick(code, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
      scale = bits(B[..., 4 + j / 64], index(j) / 32 % 2 * 4, 4)
        + 16 * bits(B[..., 2 + j / 128], index(j) / 32 % 4 * 2, 2);
      O[..., j] = half(B[..., 0], B[..., 1]) * (scale - 32) * level
