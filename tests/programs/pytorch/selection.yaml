# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f selection.safetensors, key: weights}
  x: {file: *f, key: x}
  t: {file: *f, key: t}
  ends: {file: *f, key: ends}
  ties: {file: *f, key: ties}
  empty: {file: *f, key: empty}
  masked: {file: *f, key: masked}
  cols: {file: *f, key: cols}
  w: {file: *f, key: w}
  v: {file: *f, key: v}
  no_ids: {file: *f, key: no_ids}
  square: {file: *f, key: square}
  ids: {file: *f, key: ids}
  y: {file: *f, key: y}
  s: {file: *f, key: s}
  halves: {file: *f, key: halves}
  n: {file: *f, key: n}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: topk(x, 2)[0]
  - r0_dx: grad(weigh(r0, weights), x)
  - r1: topk(x, 2)[1]
  - r2: topk(t, 1, dim=0)[0]
  - r2_dt: grad(weigh(r2, weights), t)
  - r3: topk(t, 2, dim=-2)[1]
  - r4: topk(x, 0)[0]
  - r4_dx: grad(weigh(r4, weights), x)
  - r5: topk(ends, 3)[0]
  - r5_dends: grad(weigh(r5, weights), ends)
  - r6: topk(detach(ties), 2)[0]
  - r7: topk(empty, 2)[1]
  - r8: argmax(x, 1)
  - r9: argmax(t, dim=-3)
  - r10: argmax(t)
  - r11: argmax(x, 0, keepdim=true)
  - r12: argmax(ties, 1)
  - r13: argmax(ties)
  - r14: argmax(ends, 1)
  - r15: argmax(x - inf, 1)
  - r16: argmax(empty, 1)
  - r17: cumsum(x, 1)
  - r17_dx: grad(weigh(r17, weights), x)
  - r18: cumsum(t, dim=-3)
  - r18_dt: grad(weigh(r18, weights), t)
  - r19: cumsum(empty, 0)
  - r19_dempty: grad(weigh(r19, weights), empty)
  - r20: cumsum(masked, 1)
  - r20_dmasked: grad(weigh(r20, weights), masked)
  - r21: take_along_dim(x, cols, 1)
  - r21_dx: grad(weigh(r21, weights), x)
  - r22: take_along_dim(w, cols, 0)
  - r22_dw: grad(weigh(r22, weights), w)
  - r23: take_along_dim(t, unsqueeze(cols, 0), -1)
  - r23_dt: grad(weigh(r23, weights), t)
  - r24: take_along_dim(unsqueeze(v, 0), cols, 1)
  - r24_dv: grad(weigh(r24, weights), v)
  - r25: take_along_dim(v, no_ids, 0)
  - r25_dv: grad(weigh(r25, weights), v)
  - r26: index_add(square, 0, ids, x)
  - r26_dsquare: grad(weigh(r26, weights), square)
  - r26_dx: grad(weigh(r26, weights), x)
  - r27: index_add(x, -1, select(cols, 0, 0), y @ w)
  - r27_dx: grad(weigh(r27, weights), x)
  - r27_dy: grad(weigh(r27, weights), y)
  - r27_dw: grad(weigh(r27, weights), w)
  - r28: index_add(x, 0, no_ids, empty)
  - r28_dx: grad(weigh(r28, weights), x)
  - r28_dempty: grad(weigh(r28, weights), empty)
  - r29: tril(square)
  - r29_dsquare: grad(weigh(r29, weights), square)
  - r30: tril(x)
  - r30_dx: grad(weigh(r30, weights), x)
  - r31: tril(w, 1)
  - r31_dw: grad(weigh(r31, weights), w)
  - r32: tril(t, -1)
  - r32_dt: grad(weigh(r32, weights), t)
  - r33: tril(x, diagonal=-5)
  - r33_dx: grad(weigh(r33, weights), x)
  - r34: tril(ends)
  - r34_dends: grad(weigh(r34, weights), ends)
  - r35: tril(empty)
  - r35_dempty: grad(weigh(r35, weights), empty)
  - r36: triu(square)
  - r36_dsquare: grad(weigh(r36, weights), square)
  - r37: triu(x)
  - r37_dx: grad(weigh(r37, weights), x)
  - r38: triu(w, -1)
  - r38_dw: grad(weigh(r38, weights), w)
  - r39: triu(t, 1)
  - r39_dt: grad(weigh(r39, weights), t)
  - r40: triu(x, diagonal=5)
  - r40_dx: grad(weigh(r40, weights), x)
  - r41: triu(ends)
  - r41_dends: grad(weigh(r41, weights), ends)
  - r42: triu(empty)
  - r42_dempty: grad(weigh(r42, weights), empty)
  - r43: sort(x)[0]
  - r43_dx: grad(weigh(r43, weights), x)
  - r44: sort(x)[1]
  - r45: sort(t, 0, true)[0]
  - r45_dt: grad(weigh(r45, weights), t)
  - r46: sort(t, dim=-2, descending=true)[1]
  - r47: sort(ties)[0]
  - r47_dties: grad(weigh(r47, weights), ties)
  - r48: sort(ends)[0]
  - r48_dends: grad(weigh(r48, weights), ends)
  - r49: sort(s)[0]
  - r49_ds: grad(weigh(r49, weights), s)
  - r50: argsort(ties)
  - r51: argsort(ties, descending=true)
  - r52: argsort(ties, 0, stable=true)
  - r53: argsort(empty)
  - r54: argsort(empty, 0)
  - r55: argsort(s)
  - r56: argsort(ends - ends)
  - r57: argsort(ends - ends, descending=true)
  - r58: argsort(ends + abs(ends))
  - r59: argsort(0 * halves)
  - r60: bincount(ids, 4)
  - r61: bincount(reshape(cols, [-1]), 3)
  - r62: bincount(no_ids, 2)
  - r63: bincount(abs(n) // 2, 4, weights=detach(v))
expect:
  r0: {file: *f, key: r0}
  r0_dx: {file: *f, key: r0_dx}
  r1: {file: *f, key: r1}
  r2: {file: *f, key: r2}
  r2_dt: {file: *f, key: r2_dt}
  r3: {file: *f, key: r3}
  r4: {file: *f, key: r4}
  r4_dx: {file: *f, key: r4_dx}
  r5: {file: *f, key: r5}
  r5_dends: {file: *f, key: r5_dends}
  r6: {file: *f, key: r6}
  r7: {file: *f, key: r7}
  r8: {file: *f, key: r8}
  r9: {file: *f, key: r9}
  r10: {file: *f, key: r10}
  r11: {file: *f, key: r11}
  r12: {file: *f, key: r12}
  r13: {file: *f, key: r13}
  r14: {file: *f, key: r14}
  r15: {file: *f, key: r15}
  r16: {file: *f, key: r16}
  r17: {file: *f, key: r17}
  r17_dx: {file: *f, key: r17_dx}
  r18: {file: *f, key: r18}
  r18_dt: {file: *f, key: r18_dt}
  r19: {file: *f, key: r19}
  r19_dempty: {file: *f, key: r19_dempty}
  r20: {file: *f, key: r20}
  r20_dmasked: {file: *f, key: r20_dmasked}
  r21: {file: *f, key: r21}
  r21_dx: {file: *f, key: r21_dx}
  r22: {file: *f, key: r22}
  r22_dw: {file: *f, key: r22_dw}
  r23: {file: *f, key: r23}
  r23_dt: {file: *f, key: r23_dt}
  r24: {file: *f, key: r24}
  r24_dv: {file: *f, key: r24_dv}
  r25: {file: *f, key: r25}
  r25_dv: {file: *f, key: r25_dv}
  r26: {file: *f, key: r26}
  r26_dsquare: {file: *f, key: r26_dsquare}
  r26_dx: {file: *f, key: r26_dx}
  r27: {file: *f, key: r27}
  r27_dx: {file: *f, key: r27_dx}
  r27_dy: {file: *f, key: r27_dy}
  r27_dw: {file: *f, key: r27_dw}
  r28: {file: *f, key: r28}
  r28_dx: {file: *f, key: r28_dx}
  r28_dempty: {file: *f, key: r28_dempty}
  r29: {file: *f, key: r29}
  r29_dsquare: {file: *f, key: r29_dsquare}
  r30: {file: *f, key: r30}
  r30_dx: {file: *f, key: r30_dx}
  r31: {file: *f, key: r31}
  r31_dw: {file: *f, key: r31_dw}
  r32: {file: *f, key: r32}
  r32_dt: {file: *f, key: r32_dt}
  r33: {file: *f, key: r33}
  r33_dx: {file: *f, key: r33_dx}
  r34: {file: *f, key: r34}
  r34_dends: {file: *f, key: r34_dends}
  r35: {file: *f, key: r35}
  r35_dempty: {file: *f, key: r35_dempty}
  r36: {file: *f, key: r36}
  r36_dsquare: {file: *f, key: r36_dsquare}
  r37: {file: *f, key: r37}
  r37_dx: {file: *f, key: r37_dx}
  r38: {file: *f, key: r38}
  r38_dw: {file: *f, key: r38_dw}
  r39: {file: *f, key: r39}
  r39_dt: {file: *f, key: r39_dt}
  r40: {file: *f, key: r40}
  r40_dx: {file: *f, key: r40_dx}
  r41: {file: *f, key: r41}
  r41_dends: {file: *f, key: r41_dends}
  r42: {file: *f, key: r42}
  r42_dempty: {file: *f, key: r42_dempty}
  r43: {file: *f, key: r43}
  r43_dx: {file: *f, key: r43_dx}
  r44: {file: *f, key: r44}
  r45: {file: *f, key: r45}
  r45_dt: {file: *f, key: r45_dt}
  r46: {file: *f, key: r46}
  r47: {file: *f, key: r47}
  r47_dties: {file: *f, key: r47_dties}
  r48: {file: *f, key: r48}
  r48_dends: {file: *f, key: r48_dends}
  r49: {file: *f, key: r49}
  r49_ds: {file: *f, key: r49_ds}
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
  r62: {file: *f, key: r62}
  r63: {file: *f, key: r63}
