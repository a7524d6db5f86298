// The support routines of Arm's procedure call standard for SME, which GCC's library lacks before
// version 14. They are local to each object, and may take it that the CPU has SVE and SME.
// Unless they take them as arguments, they change no registers but x14 to x17.

  .pushsection .text
  .p2align 2

// x0 has the bits "SME is there" (63), "TPIDR2_EL0 is there" (62), ZA (1) and streaming (0).
__arm_sme_state:
  mrs x0, svcr
  and x0, x0, #3
  orr x0, x0, #0xc000000000000000
  mrs x1, tpidr2_el0
  ret

// The length of a vector in the current mode, in units of 64 bits.
__arm_get_current_vg:
  cntd x0
  ret

// TPIDR2_EL0 points to the address of a buffer and to the count of slices that are owed to it.
__arm_tpidr2_save:
  mrs x14, tpidr2_el0
  cbz x14, 2f
  ldr x16, [x14]
  ldrh w14, [x14, #8]
  cbz x16, 2f
  cbz w14, 2f
  mov w15, #0
1:
  str za[w15, 0], [x16]
  addsvl x16, x16, #1
  add w15, w15, #1
  cmp w15, w14
  b.ne 1b
2:
  ret

__arm_tpidr2_restore:
  ldr x16, [x0]
  ldrh w14, [x0, #8]
  cbz x16, 2f
  cbz w14, 2f
  mov w15, #0
1:
  ldr za[w15, 0], [x16]
  addsvl x16, x16, #1
  add w15, w15, #1
  cmp w15, w14
  b.ne 1b
2:
  ret

// These are ordinary functions that work in either mode.
__arm_sc_memset:
  dup z0.b, w1
  mov x3, #0
1:
  whilelo p0.b, x3, x2
  st1b {z0.b}, p0, [x0, x3]
  incb x3
  b.any 1b
  ret

__arm_sc_memcpy:
  mov x3, #0
1:
  whilelo p0.b, x3, x2
  ld1b {z0.b}, p0/z, [x1, x3]
  st1b {z0.b}, p0, [x0, x3]
  incb x3
  b.any 1b
  ret

__arm_sc_memmove:
  sub x3, x0, x1
  cmp x3, x2
  b.hs __arm_sc_memcpy
1:
  subs x2, x2, #1
  ldrb w3, [x1, x2]
  strb w3, [x0, x2]
  b.ne 1b
  ret

  .popsection
