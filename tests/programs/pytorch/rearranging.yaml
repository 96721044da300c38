# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f rearranging.safetensors, key: weights}
  t: {file: *f, key: t}
  x: {file: *f, key: x}
  halves: {file: *f, key: halves}
  empty: {file: *f, key: empty}
  v: {file: *f, key: v}
  s: {file: *f, key: s}
  b: {file: *f, key: b}
  ids: {file: *f, key: ids}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: split(t, 2, -1)[0]
  - r0_dt: grad(weigh(r0, weights), t)
  - r1: split(t, 2, dim=2)[-1]
  - r1_dt: grad(weigh(r1, weights), t)
  - r2: split(x, 5)[0]
  - r2_dx: grad(weigh(r2, weights), x)
  - r3: split(halves, [1, 0, 5])[1]
  - r3_dhalves: grad(weigh(r3, weights), halves)
  - r4: split(halves, [1, 0, 5])[2]
  - r4_dhalves: grad(weigh(r4, weights), halves)
  - r5: split(empty, 2)[0]
  - r5_dempty: grad(weigh(r5, weights), empty)
  - r6: zeros([len(split(halves, 4))])
  - r7: zeros([len(split(empty, 0))])
  - r8: concat(split(halves, 1))
  - r8_dhalves: grad(weigh(r8, weights), halves)
  - r9: chunk(x, 2, 1)[0]
  - r9_dx: grad(weigh(r9, weights), x)
  - r10: chunk(x, 2, dim=-1)[1]
  - r10_dx: grad(weigh(r10, weights), x)
  - r11: chunk(halves, 4)[-1]
  - r11_dhalves: grad(weigh(r11, weights), halves)
  - r12: zeros([len(chunk(halves, 4))])
  - r13: zeros([len(chunk(v, 5))])
  - r14: zeros([len(chunk(empty, 3))])
  - r15: flip(x, [0])
  - r15_dx: grad(weigh(r15, weights), x)
  - r16: flip(t, [-1, 0])
  - r16_dt: grad(weigh(r16, weights), t)
  - r17: flip(x, [])
  - r17_dx: grad(weigh(r17, weights), x)
  - r18: flip(empty, [0, 1])
  - r18_dempty: grad(weigh(r18, weights), empty)
  - r19: flip(s, [0])
  - r19_ds: grad(weigh(r19, weights), s)
  - r20: flip(b, [1])
  - r21: roll(x, 1, 1)
  - r21_dx: grad(weigh(r21, weights), x)
  - r22: roll(x, -4, -1)
  - r22_dx: grad(weigh(r22, weights), x)
  - r23: roll(t, [1, 5], [0, 2])
  - r23_dt: grad(weigh(r23, weights), t)
  - r24: roll(x, 2)
  - r24_dx: grad(weigh(r24, weights), x)
  - r25: roll(x, 3, 1)
  - r25_dx: grad(weigh(r25, weights), x)
  - r26: roll(empty, 1, 0)
  - r26_dempty: grad(weigh(r26, weights), empty)
  - r27: roll(s, 1)
  - r27_ds: grad(weigh(r27, weights), s)
  - r28: roll(b, 1)
  - r29: repeat_interleave(x, 2, dim=0)
  - r29_dx: grad(weigh(r29, weights), x)
  - r30: repeat_interleave(x, 2, -1)
  - r30_dx: grad(weigh(r30, weights), x)
  - r31: repeat_interleave(x, 2)
  - r31_dx: grad(weigh(r31, weights), x)
  - r32: repeat_interleave(x, 1, 0)
  - r32_dx: grad(weigh(r32, weights), x)
  - r33: repeat_interleave(x, 0, 1)
  - r33_dx: grad(weigh(r33, weights), x)
  - r34: repeat_interleave(s, 3)
  - r34_ds: grad(weigh(r34, weights), s)
  - r35: repeat_interleave(empty, 2, 1)
  - r35_dempty: grad(weigh(r35, weights), empty)
  - r36: repeat_interleave(b, 2, 0)
  - r37: repeat_interleave(x, ids, 0, output_size=2)
  - r37_dx: grad(weigh(r37, weights), x)
  - r38: repeat_interleave(v, 2 - arange(3), output_size=3)
  - r38_dv: grad(weigh(r38, weights), v)
  - r39: repeat_interleave(x, arange(3), 1, output_size=3)
  - r39_dx: grad(weigh(r39, weights), x)
  - r40: repeat_interleave(x, narrow(ids, 0, 0, 1), 0, output_size=4)
  - r40_dx: grad(weigh(r40, weights), x)
expect:
  r0: {file: *f, key: r0}
  r0_dt: {file: *f, key: r0_dt}
  r1: {file: *f, key: r1}
  r1_dt: {file: *f, key: r1_dt}
  r2: {file: *f, key: r2}
  r2_dx: {file: *f, key: r2_dx}
  r3: {file: *f, key: r3}
  r3_dhalves: {file: *f, key: r3_dhalves}
  r4: {file: *f, key: r4}
  r4_dhalves: {file: *f, key: r4_dhalves}
  r5: {file: *f, key: r5}
  r5_dempty: {file: *f, key: r5_dempty}
  r6: {file: *f, key: r6}
  r7: {file: *f, key: r7}
  r8: {file: *f, key: r8}
  r8_dhalves: {file: *f, key: r8_dhalves}
  r9: {file: *f, key: r9}
  r9_dx: {file: *f, key: r9_dx}
  r10: {file: *f, key: r10}
  r10_dx: {file: *f, key: r10_dx}
  r11: {file: *f, key: r11}
  r11_dhalves: {file: *f, key: r11_dhalves}
  r12: {file: *f, key: r12}
  r13: {file: *f, key: r13}
  r14: {file: *f, key: r14}
  r15: {file: *f, key: r15}
  r15_dx: {file: *f, key: r15_dx}
  r16: {file: *f, key: r16}
  r16_dt: {file: *f, key: r16_dt}
  r17: {file: *f, key: r17}
  r17_dx: {file: *f, key: r17_dx}
  r18: {file: *f, key: r18}
  r18_dempty: {file: *f, key: r18_dempty}
  r19: {file: *f, key: r19}
  r19_ds: {file: *f, key: r19_ds}
  r20: {file: *f, key: r20}
  r21: {file: *f, key: r21}
  r21_dx: {file: *f, key: r21_dx}
  r22: {file: *f, key: r22}
  r22_dx: {file: *f, key: r22_dx}
  r23: {file: *f, key: r23}
  r23_dt: {file: *f, key: r23_dt}
  r24: {file: *f, key: r24}
  r24_dx: {file: *f, key: r24_dx}
  r25: {file: *f, key: r25}
  r25_dx: {file: *f, key: r25_dx}
  r26: {file: *f, key: r26}
  r26_dempty: {file: *f, key: r26_dempty}
  r27: {file: *f, key: r27}
  r27_ds: {file: *f, key: r27_ds}
  r28: {file: *f, key: r28}
  r29: {file: *f, key: r29}
  r29_dx: {file: *f, key: r29_dx}
  r30: {file: *f, key: r30}
  r30_dx: {file: *f, key: r30_dx}
  r31: {file: *f, key: r31}
  r31_dx: {file: *f, key: r31_dx}
  r32: {file: *f, key: r32}
  r32_dx: {file: *f, key: r32_dx}
  r33: {file: *f, key: r33}
  r33_dx: {file: *f, key: r33_dx}
  r34: {file: *f, key: r34}
  r34_ds: {file: *f, key: r34_ds}
  r35: {file: *f, key: r35}
  r35_dempty: {file: *f, key: r35_dempty}
  r36: {file: *f, key: r36}
  r37: {file: *f, key: r37}
  r37_dx: {file: *f, key: r37_dx}
  r38: {file: *f, key: r38}
  r38_dv: {file: *f, key: r38_dv}
  r39: {file: *f, key: r39}
  r39_dx: {file: *f, key: r39_dx}
  r40: {file: *f, key: r40}
  r40_dx: {file: *f, key: r40_dx}
