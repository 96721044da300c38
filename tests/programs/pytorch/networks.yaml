# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f networks.safetensors, key: weights}
  x: {file: *f, key: x}
  t: {file: *f, key: t}
  far: {file: *f, key: far}
  masked: {file: *f, key: masked}
  ties: {file: *f, key: ties}
  empty: {file: *f, key: empty}
  column: {file: *f, key: column}
  v: {file: *f, key: v}
  ids: {file: *f, key: ids}
  w: {file: *f, key: w}
  cols: {file: *f, key: cols}
  no_ids: {file: *f, key: no_ids}
  y: {file: *f, key: y}
  skipped: {file: *f, key: skipped}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: softmax(x)
  - r0_dx: grad(weigh(r0, weights), x)
  - r1: softmax(t, dim=1)
  - r1_dt: grad(weigh(r1, weights), t)
  - r2: softmax(x, -2)
  - r2_dx: grad(weigh(r2, weights), x)
  - r3: softmax(far)
  - r3_dfar: grad(weigh(r3, weights), far)
  - r4: softmax(masked)
  - r4_dmasked: grad(weigh(r4, weights), masked)
  - r5: softmax(ties)
  - r5_dties: grad(weigh(r5, weights), ties)
  - r6: softmax(empty)
  - r6_dempty: grad(weigh(r6, weights), empty)
  - r7: log_softmax(x)
  - r7_dx: grad(weigh(r7, weights), x)
  - r8: log_softmax(t, dim=0)
  - r8_dt: grad(weigh(r8, weights), t)
  - r9: log_softmax(far)
  - r9_dfar: grad(weigh(r9, weights), far)
  - r10: log_softmax(masked)
  - r10_dmasked: grad(weigh(r10, weights), masked)
  - r11: log_softmax(empty)
  - r11_dempty: grad(weigh(r11, weights), empty)
  - r12: layer_norm(t)
  - r12_dt: grad(weigh(r12, weights), t)
  - r13: layer_norm(x, eps=0.1)
  - r13_dx: grad(weigh(r13, weights), x)
  - r14: layer_norm(column)
  - r14_dcolumn: grad(weigh(r14, weights), column)
  - r15: layer_norm(x + 100)
  - r15_dx: grad(weigh(r15, weights), x)
  - r16: layer_norm(empty)
  - r16_dempty: grad(weigh(r16, weights), empty)
  - r17: rms_norm(t)
  - r17_dt: grad(weigh(r17, weights), t)
  - r18: rms_norm(x, eps=0.1)
  - r18_dx: grad(weigh(r18, weights), x)
  - r19: rms_norm(0 * v)
  - r19_dv: grad(weigh(r19, weights), v)
  - r20: rms_norm(empty)
  - r20_dempty: grad(weigh(r20, weights), empty)
  - r21: embedding(ids, w)
  - r21_dw: grad(weigh(r21, weights), w)
  - r22: embedding(cols, w)
  - r22_dw: grad(weigh(r22, weights), w)
  - r23: embedding(no_ids, w)
  - r23_dw: grad(weigh(r23, weights), w)
  - r24: embedding(cast(ids, i32), w)
  - r24_dw: grad(weigh(r24, weights), w)
  - r25: cross_entropy(x, ids)
  - r25_dx: grad(weigh(r25, weights), x)
  - r26: cross_entropy(t, cols)
  - r26_dt: grad(weigh(r26, weights), t)
  - r27: cross_entropy(v, select(ids, 0, 0))
  - r27_dv: grad(weigh(r27, weights), v)
  - r28: cross_entropy(300 * x, ids)
  - r28_dx: grad(weigh(r28, weights), x)
  - r29: cross_entropy(x, softmax(y))
  - r29_dx: grad(weigh(r29, weights), x)
  - r29_dy: grad(weigh(r29, weights), y)
  - r30: cross_entropy(masked, ids)
  - r30_dmasked: grad(weigh(r30, weights), masked)
  - r31: one_hot(ids, 3)
  - r32: one_hot(cols, 4)
  - r33: one_hot(no_ids, 2)
  - r34: cross_entropy(t, cols, reduction=sum)
  - r34_dt: grad(weigh(r34, weights), t)
  - r35: cross_entropy(t, cols, reduction=none)
  - r35_dt: grad(weigh(r35, weights), t)
  - r36: cross_entropy(x, softmax(y), reduction=none)
  - r36_dx: grad(weigh(r36, weights), x)
  - r36_dy: grad(weigh(r36, weights), y)
  - r37: cross_entropy(t, skipped, ignore_index=-100)
  - r37_dt: grad(weigh(r37, weights), t)
  - r38: cross_entropy(t, cols, ignore_index=2)
  - r38_dt: grad(weigh(r38, weights), t)
  - r39: cross_entropy(t, cols, ignore_index=0)
  - r39_dt: grad(weigh(r39, weights), t)
  - r40: cross_entropy(t, skipped, ignore_index=-100, reduction=none)
  - r40_dt: grad(weigh(r40, weights), t)
  - r41: cross_entropy(t, skipped, ignore_index=-100, reduction=sum)
  - r41_dt: grad(weigh(r41, weights), t)
  - r42: cross_entropy(x, select(skipped, 0, 1), ignore_index=-100, reduction=sum)
  - r42_dx: grad(weigh(r42, weights), x)
  - r43: cross_entropy(empty, no_ids, reduction=sum)
  - r43_dempty: grad(weigh(r43, weights), empty)
  - r44: cross_entropy(v, select(ids, 0, 0), ignore_index=1, reduction=none)
  - r44_dv: grad(weigh(r44, weights), v)
  - r45: cross_entropy(masked, 2 * ids - 2, ignore_index=-2)
  - r45_dmasked: grad(weigh(r45, weights), masked)
expect:
  r0: {file: *f, key: r0}
  r0_dx: {file: *f, key: r0_dx}
  r1: {file: *f, key: r1}
  r1_dt: {file: *f, key: r1_dt}
  r2: {file: *f, key: r2}
  r2_dx: {file: *f, key: r2_dx}
  r3: {file: *f, key: r3}
  r3_dfar: {file: *f, key: r3_dfar}
  r4: {file: *f, key: r4}
  r4_dmasked: {file: *f, key: r4_dmasked}
  r5: {file: *f, key: r5}
  r5_dties: {file: *f, key: r5_dties}
  r6: {file: *f, key: r6}
  r6_dempty: {file: *f, key: r6_dempty}
  r7: {file: *f, key: r7}
  r7_dx: {file: *f, key: r7_dx}
  r8: {file: *f, key: r8}
  r8_dt: {file: *f, key: r8_dt}
  r9: {file: *f, key: r9}
  r9_dfar: {file: *f, key: r9_dfar}
  r10: {file: *f, key: r10}
  r10_dmasked: {file: *f, key: r10_dmasked}
  r11: {file: *f, key: r11}
  r11_dempty: {file: *f, key: r11_dempty}
  r12: {file: *f, key: r12}
  r12_dt: {file: *f, key: r12_dt}
  r13: {file: *f, key: r13}
  r13_dx: {file: *f, key: r13_dx}
  r14: {file: *f, key: r14}
  r14_dcolumn: {file: *f, key: r14_dcolumn}
  r15: {file: *f, key: r15}
  r15_dx: {file: *f, key: r15_dx}
  r16: {file: *f, key: r16}
  r16_dempty: {file: *f, key: r16_dempty}
  r17: {file: *f, key: r17}
  r17_dt: {file: *f, key: r17_dt}
  r18: {file: *f, key: r18}
  r18_dx: {file: *f, key: r18_dx}
  r19: {file: *f, key: r19}
  r19_dv: {file: *f, key: r19_dv}
  r20: {file: *f, key: r20}
  r20_dempty: {file: *f, key: r20_dempty}
  r21: {file: *f, key: r21}
  r21_dw: {file: *f, key: r21_dw}
  r22: {file: *f, key: r22}
  r22_dw: {file: *f, key: r22_dw}
  r23: {file: *f, key: r23}
  r23_dw: {file: *f, key: r23_dw}
  r24: {file: *f, key: r24}
  r24_dw: {file: *f, key: r24_dw}
  r25: {file: *f, key: r25}
  r25_dx: {file: *f, key: r25_dx}
  r26: {file: *f, key: r26}
  r26_dt: {file: *f, key: r26_dt}
  r27: {file: *f, key: r27}
  r27_dv: {file: *f, key: r27_dv}
  r28: {file: *f, key: r28}
  r28_dx: {file: *f, key: r28_dx}
  r29: {file: *f, key: r29}
  r29_dx: {file: *f, key: r29_dx}
  r29_dy: {file: *f, key: r29_dy}
  r30: {file: *f, key: r30}
  r30_dmasked: {file: *f, key: r30_dmasked}
  r31: {file: *f, key: r31}
  r32: {file: *f, key: r32}
  r33: {file: *f, key: r33}
  r34: {file: *f, key: r34}
  r34_dt: {file: *f, key: r34_dt}
  r35: {file: *f, key: r35}
  r35_dt: {file: *f, key: r35_dt}
  r36: {file: *f, key: r36}
  r36_dx: {file: *f, key: r36_dx}
  r36_dy: {file: *f, key: r36_dy}
  r37: {file: *f, key: r37}
  r37_dt: {file: *f, key: r37_dt}
  r38: {file: *f, key: r38}
  r38_dt: {file: *f, key: r38_dt}
  r39: {file: *f, key: r39}
  r39_dt: {file: *f, key: r39_dt}
  r40: {file: *f, key: r40}
  r40_dt: {file: *f, key: r40_dt}
  r41: {file: *f, key: r41}
  r41_dt: {file: *f, key: r41_dt}
  r42: {file: *f, key: r42}
  r42_dx: {file: *f, key: r42_dx}
  r43: {file: *f, key: r43}
  r43_dempty: {file: *f, key: r43_dempty}
  r44: {file: *f, key: r44}
  r44_dv: {file: *f, key: r44_dv}
  r45: {file: *f, key: r45}
  r45_dmasked: {file: *f, key: r45_dmasked}
