# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f reductions.safetensors, key: weights}
  x: {file: *f, key: x}
  t: {file: *f, key: t}
  s: {file: *f, key: s}
  empty: {file: *f, key: empty}
  masked: {file: *f, key: masked}
  ties: {file: *f, key: ties}
  ends: {file: *f, key: ends}
  halves: {file: *f, key: halves}
  others: {file: *f, key: others}
  column: {file: *f, key: column}
  b: {file: *f, key: b}
  far: {file: *f, key: far}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: sum(x)
  - r0_dx: grad(weigh(r0, weights), x)
  - r1: sum(x, dim=0)
  - r1_dx: grad(weigh(r1, weights), x)
  - r2: sum(x, -1)
  - r2_dx: grad(weigh(r2, weights), x)
  - r3: sum(t, dim=[0, 2], keepdim=true)
  - r3_dt: grad(weigh(r3, weights), t)
  - r4: sum(x, keepdim=true)
  - r4_dx: grad(weigh(r4, weights), x)
  - r5: sum(s)
  - r5_ds: grad(weigh(r5, weights), s)
  - r6: sum(empty)
  - r6_dempty: grad(weigh(r6, weights), empty)
  - r7: sum(empty, dim=0)
  - r7_dempty: grad(weigh(r7, weights), empty)
  - r8: sum(empty, dim=1)
  - r8_dempty: grad(weigh(r8, weights), empty)
  - r9: sum(masked, dim=0)
  - r9_dmasked: grad(weigh(r9, weights), masked)
  - r10: mean(x)
  - r10_dx: grad(weigh(r10, weights), x)
  - r11: mean(x, dim=0)
  - r11_dx: grad(weigh(r11, weights), x)
  - r12: mean(t, -1, true)
  - r12_dt: grad(weigh(r12, weights), t)
  - r13: mean(t, dim=[-1, 0])
  - r13_dt: grad(weigh(r13, weights), t)
  - r14: mean(empty, dim=1)
  - r14_dempty: grad(weigh(r14, weights), empty)
  - r15: mean(s)
  - r15_ds: grad(weigh(r15, weights), s)
  - r16: max(x)
  - r16_dx: grad(weigh(r16, weights), x)
  - r17: max(x, dim=1)
  - r17_dx: grad(weigh(r17, weights), x)
  - r18: max(t, dim=[0, -1], keepdim=true)
  - r18_dt: grad(weigh(r18, weights), t)
  - r19: max(ties)
  - r19_dties: grad(weigh(r19, weights), ties)
  - r20: max(ties, dim=1)
  - r20_dties: grad(weigh(r20, weights), ties)
  - r21: max(ends, dim=0)
  - r21_dends: grad(weigh(r21, weights), ends)
  - r22: max(empty, dim=1)
  - r22_dempty: grad(weigh(r22, weights), empty)
  - r23: min(x)
  - r23_dx: grad(weigh(r23, weights), x)
  - r24: min(x, dim=-2, keepdim=true)
  - r24_dx: grad(weigh(r24, weights), x)
  - r25: min(t, dim=[1, 2])
  - r25_dt: grad(weigh(r25, weights), t)
  - r26: min(ties)
  - r26_dties: grad(weigh(r26, weights), ties)
  - r27: min(ties, dim=1)
  - r27_dties: grad(weigh(r27, weights), ties)
  - r28: min(ends)
  - r28_dends: grad(weigh(r28, weights), ends)
  - r29: prod(x)
  - r29_dx: grad(weigh(r29, weights), x)
  - r30: prod(x, dim=0)
  - r30_dx: grad(weigh(r30, weights), x)
  - r31: prod(t, -1, true)
  - r31_dt: grad(weigh(r31, weights), t)
  - r32: prod(t, dim=[0, 2])
  - r32_dt: grad(weigh(r32, weights), t)
  - r33: prod(halves)
  - r33_dhalves: grad(weigh(r33, weights), halves)
  - r34: prod(ties)
  - r34_dties: grad(weigh(r34, weights), ties)
  - r35: prod(ties, 1)
  - r35_dties: grad(weigh(r35, weights), ties)
  - r36: prod(s)
  - r36_ds: grad(weigh(r36, weights), s)
  - r37: prod(others, 1)
  - r37_dothers: grad(weigh(r37, weights), others)
  - r38: prod(relu(ties) * x, 1)
  - r38_dties: grad(weigh(r38, weights), ties)
  - r38_dx: grad(weigh(r38, weights), x)
  - r39: prod(empty)
  - r39_dempty: grad(weigh(r39, weights), empty)
  - r40: prod(empty, 0)
  - r40_dempty: grad(weigh(r40, weights), empty)
  - r41: prod(empty, 1)
  - r41_dempty: grad(weigh(r41, weights), empty)
  - r42: prod(column, 1)
  - r42_dcolumn: grad(weigh(r42, weights), column)
  - r43: prod(ends, 0)
  - r44: any(b)
  - r45: any(b, 0)
  - r46: any(b, -1, true)
  - r47: any(ties, 0)
  - r48: any(t > 1, [0, 2])
  - r49: any(b, [])
  - r50: any(empty)
  - r51: any(empty, 0)
  - r52: any(s)
  - r53: all(b)
  - r54: all(b, 0)
  - r55: all(b, -1, true)
  - r56: all(ties, 0)
  - r57: all(t < 1, [0, 2])
  - r58: all(empty)
  - r59: all(empty, 0)
  - r60: all(ends - ends, 0)
  - r61: var(x)
  - r61_dx: grad(weigh(r61, weights), x)
  - r62: var(x, dim=0)
  - r62_dx: grad(weigh(r62, weights), x)
  - r63: var(x, dim=-1, keepdim=true)
  - r63_dx: grad(weigh(r63, weights), x)
  - r64: var(t, dim=[1, 2], correction=0)
  - r64_dt: grad(weigh(r64, weights), t)
  - r65: var(x, correction=2)
  - r65_dx: grad(weigh(r65, weights), x)
  - r66: var(x + 1000, dim=1)
  - r66_dx: grad(weigh(r66, weights), x)
  - r67: logsumexp(x)
  - r67_dx: grad(weigh(r67, weights), x)
  - r68: logsumexp(x, dim=1)
  - r68_dx: grad(weigh(r68, weights), x)
  - r69: logsumexp(t, dim=[0, -1], keepdim=true)
  - r69_dt: grad(weigh(r69, weights), t)
  - r70: logsumexp(far, 0)
  - r70_dfar: grad(weigh(r70, weights), far)
  - r71: logsumexp(masked, 1)
  - r71_dmasked: grad(weigh(r71, weights), masked)
  - r72: logsumexp(ends, 0)
  - r73: logsumexp(empty, dim=0)
  - r73_dempty: grad(weigh(r73, weights), empty)
  - r74: logsumexp(x - inf, 1)
expect:
  r0: {file: *f, key: r0}
  r0_dx: {file: *f, key: r0_dx}
  r1: {file: *f, key: r1}
  r1_dx: {file: *f, key: r1_dx}
  r2: {file: *f, key: r2}
  r2_dx: {file: *f, key: r2_dx}
  r3: {file: *f, key: r3}
  r3_dt: {file: *f, key: r3_dt}
  r4: {file: *f, key: r4}
  r4_dx: {file: *f, key: r4_dx}
  r5: {file: *f, key: r5}
  r5_ds: {file: *f, key: r5_ds}
  r6: {file: *f, key: r6}
  r6_dempty: {file: *f, key: r6_dempty}
  r7: {file: *f, key: r7}
  r7_dempty: {file: *f, key: r7_dempty}
  r8: {file: *f, key: r8}
  r8_dempty: {file: *f, key: r8_dempty}
  r9: {file: *f, key: r9}
  r9_dmasked: {file: *f, key: r9_dmasked}
  r10: {file: *f, key: r10}
  r10_dx: {file: *f, key: r10_dx}
  r11: {file: *f, key: r11}
  r11_dx: {file: *f, key: r11_dx}
  r12: {file: *f, key: r12}
  r12_dt: {file: *f, key: r12_dt}
  r13: {file: *f, key: r13}
  r13_dt: {file: *f, key: r13_dt}
  r14: {file: *f, key: r14}
  r14_dempty: {file: *f, key: r14_dempty}
  r15: {file: *f, key: r15}
  r15_ds: {file: *f, key: r15_ds}
  r16: {file: *f, key: r16}
  r16_dx: {file: *f, key: r16_dx}
  r17: {file: *f, key: r17}
  r17_dx: {file: *f, key: r17_dx}
  r18: {file: *f, key: r18}
  r18_dt: {file: *f, key: r18_dt}
  r19: {file: *f, key: r19}
  r19_dties: {file: *f, key: r19_dties}
  r20: {file: *f, key: r20}
  r20_dties: {file: *f, key: r20_dties}
  r21: {file: *f, key: r21}
  r21_dends: {file: *f, key: r21_dends}
  r22: {file: *f, key: r22}
  r22_dempty: {file: *f, key: r22_dempty}
  r23: {file: *f, key: r23}
  r23_dx: {file: *f, key: r23_dx}
  r24: {file: *f, key: r24}
  r24_dx: {file: *f, key: r24_dx}
  r25: {file: *f, key: r25}
  r25_dt: {file: *f, key: r25_dt}
  r26: {file: *f, key: r26}
  r26_dties: {file: *f, key: r26_dties}
  r27: {file: *f, key: r27}
  r27_dties: {file: *f, key: r27_dties}
  r28: {file: *f, key: r28}
  r28_dends: {file: *f, key: r28_dends}
  r29: {file: *f, key: r29}
  r29_dx: {file: *f, key: r29_dx}
  r30: {file: *f, key: r30}
  r30_dx: {file: *f, key: r30_dx}
  r31: {file: *f, key: r31}
  r31_dt: {file: *f, key: r31_dt}
  r32: {file: *f, key: r32}
  r32_dt: {file: *f, key: r32_dt}
  r33: {file: *f, key: r33}
  r33_dhalves: {file: *f, key: r33_dhalves}
  r34: {file: *f, key: r34}
  r34_dties: {file: *f, key: r34_dties}
  r35: {file: *f, key: r35}
  r35_dties: {file: *f, key: r35_dties}
  r36: {file: *f, key: r36}
  r36_ds: {file: *f, key: r36_ds}
  r37: {file: *f, key: r37}
  r37_dothers: {file: *f, key: r37_dothers}
  r38: {file: *f, key: r38}
  r38_dties: {file: *f, key: r38_dties}
  r38_dx: {file: *f, key: r38_dx}
  r39: {file: *f, key: r39}
  r39_dempty: {file: *f, key: r39_dempty}
  r40: {file: *f, key: r40}
  r40_dempty: {file: *f, key: r40_dempty}
  r41: {file: *f, key: r41}
  r41_dempty: {file: *f, key: r41_dempty}
  r42: {file: *f, key: r42}
  r42_dcolumn: {file: *f, key: r42_dcolumn}
  r43: {file: *f, key: r43}
  r44: {file: *f, key: r44}
  r45: {file: *f, key: r45}
  r46: {file: *f, key: r46}
  r47: {file: *f, key: r47}
  r48: {file: *f, key: r48}
  r49: {file: *f, key: r49}
  r50: {file: *f, key: r50}
  r51: {file: *f, key: r51}
  r52: {file: *f, key: r52}
  r53: {file: *f, key: r53}
  r54: {file: *f, key: r54}
  r55: {file: *f, key: r55}
  r56: {file: *f, key: r56}
  r57: {file: *f, key: r57}
  r58: {file: *f, key: r58}
  r59: {file: *f, key: r59}
  r60: {file: *f, key: r60}
  r61: {file: *f, key: r61}
  r61_dx: {file: *f, key: r61_dx}
  r62: {file: *f, key: r62}
  r62_dx: {file: *f, key: r62_dx}
  r63: {file: *f, key: r63}
  r63_dx: {file: *f, key: r63_dx}
  r64: {file: *f, key: r64}
  r64_dt: {file: *f, key: r64_dt}
  r65: {file: *f, key: r65}
  r65_dx: {file: *f, key: r65_dx}
  r66: {file: *f, key: r66}
  r66_dx: {file: *f, key: r66_dx}
  r67: {file: *f, key: r67}
  r67_dx: {file: *f, key: r67_dx}
  r68: {file: *f, key: r68}
  r68_dx: {file: *f, key: r68_dx}
  r69: {file: *f, key: r69}
  r69_dt: {file: *f, key: r69_dt}
  r70: {file: *f, key: r70}
  r70_dfar: {file: *f, key: r70_dfar}
  r71: {file: *f, key: r71}
  r71_dmasked: {file: *f, key: r71_dmasked}
  r72: {file: *f, key: r72}
  r73: {file: *f, key: r73}
  r73_dempty: {file: *f, key: r73_dempty}
  r74: {file: *f, key: r74}
