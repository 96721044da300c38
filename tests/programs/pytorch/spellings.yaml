# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f spellings.safetensors, key: weights}
  b: {file: *f, key: b}
  c: {file: *f, key: c}
  x: {file: *f, key: x}
  y: {file: *f, key: y}
  t: {file: *f, key: t}
  s: {file: *f, key: s}
  v: {file: *f, key: v}
  empty: {file: *f, key: empty}
  k: {file: *f, key: k}
  ends: {file: *f, key: ends}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: b & c
  - r1: b | c
  - r2: ~b
  - r3: b & true
  - r4: (x > 0) & ~(y > 0) | c
  - r5: x.T
  - r5_dx: grad(weigh(r5, weights), x)
  - r6: t.mT
  - r6_dt: grad(weigh(r6, weights), t)
  - r7: x @ y.T
  - r7_dx: grad(weigh(r7, weights), x)
  - r7_dy: grad(weigh(r7, weights), y)
  - r8: x[1]
  - r8_dx: grad(weigh(r8, weights), x)
  - r9: x[-1, -2]
  - r9_dx: grad(weigh(r9, weights), x)
  - r10: x[:, 1:]
  - r10_dx: grad(weigh(r10, weights), x)
  - r11: x[:, ::2]
  - r11_dx: grad(weigh(r11, weights), x)
  - r12: t[..., 1::2]
  - r12_dt: grad(weigh(r12, weights), t)
  - r13: t[1, None, :, -2:]
  - r13_dt: grad(weigh(r13, weights), t)
  - r14: t[None, ..., None, 0]
  - r14_dt: grad(weigh(r14, weights), t)
  - r15: s[None]
  - r15_ds: grad(weigh(r15, weights), s)
  - r16: s[...]
  - r16_ds: grad(weigh(r16, weights), s)
  - r17: x[-9:9]
  - r17_dx: grad(weigh(r17, weights), x)
  - r18: x[2:]
  - r18_dx: grad(weigh(r18, weights), x)
  - r19: x[1:0]
  - r19_dx: grad(weigh(r19, weights), x)
  - r20: v[::7]
  - r20_dv: grad(weigh(r20, weights), v)
  - r21: v[-1:]
  - r21_dv: grad(weigh(r21, weights), v)
  - r22: empty[:, ::2]
  - r22_dempty: grad(weigh(r22, weights), empty)
  - r23: empty[1:]
  - r23_dempty: grad(weigh(r23, weights), empty)
  - r24: k[:, ::2]
  - r25: b[1, 1:]
  - r26: ends[:, ::2]
  - r26_dends: grad(weigh(r26, weights), ends)
expect:
  r0: {file: *f, key: r0}
  r1: {file: *f, key: r1}
  r2: {file: *f, key: r2}
  r3: {file: *f, key: r3}
  r4: {file: *f, key: r4}
  r5: {file: *f, key: r5}
  r5_dx: {file: *f, key: r5_dx}
  r6: {file: *f, key: r6}
  r6_dt: {file: *f, key: r6_dt}
  r7: {file: *f, key: r7}
  r7_dx: {file: *f, key: r7_dx}
  r7_dy: {file: *f, key: r7_dy}
  r8: {file: *f, key: r8}
  r8_dx: {file: *f, key: r8_dx}
  r9: {file: *f, key: r9}
  r9_dx: {file: *f, key: r9_dx}
  r10: {file: *f, key: r10}
  r10_dx: {file: *f, key: r10_dx}
  r11: {file: *f, key: r11}
  r11_dx: {file: *f, key: r11_dx}
  r12: {file: *f, key: r12}
  r12_dt: {file: *f, key: r12_dt}
  r13: {file: *f, key: r13}
  r13_dt: {file: *f, key: r13_dt}
  r14: {file: *f, key: r14}
  r14_dt: {file: *f, key: r14_dt}
  r15: {file: *f, key: r15}
  r15_ds: {file: *f, key: r15_ds}
  r16: {file: *f, key: r16}
  r16_ds: {file: *f, key: r16_ds}
  r17: {file: *f, key: r17}
  r17_dx: {file: *f, key: r17_dx}
  r18: {file: *f, key: r18}
  r18_dx: {file: *f, key: r18_dx}
  r19: {file: *f, key: r19}
  r19_dx: {file: *f, key: r19_dx}
  r20: {file: *f, key: r20}
  r20_dv: {file: *f, key: r20_dv}
  r21: {file: *f, key: r21}
  r21_dv: {file: *f, key: r21_dv}
  r22: {file: *f, key: r22}
  r22_dempty: {file: *f, key: r22_dempty}
  r23: {file: *f, key: r23}
  r23_dempty: {file: *f, key: r23_dempty}
  r24: {file: *f, key: r24}
  r25: {file: *f, key: r25}
  r26: {file: *f, key: r26}
  r26_dends: {file: *f, key: r26_dends}
