# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f attention.safetensors, key: weights}
  x: {file: *f, key: x}
  y: {file: *f, key: y}
  p: {file: *f, key: p}
  square: {file: *f, key: square}
  w: {file: *f, key: w}
  t: {file: *f, key: t}
  u: {file: *f, key: u}
  heads: {file: *f, key: heads}
  keys: {file: *f, key: keys}
  b: {file: *f, key: b}
  c: {file: *f, key: c}
  masked: {file: *f, key: masked}
  empty: {file: *f, key: empty}
  ids: {file: *f, key: ids}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: attention(x, y, p)
  - r0_dx: grad(weigh(r0, weights), x)
  - r0_dy: grad(weigh(r0, weights), y)
  - r0_dp: grad(weigh(r0, weights), p)
  - r1: attention(x, square, w)
  - r1_dx: grad(weigh(r1, weights), x)
  - r1_dsquare: grad(weigh(r1, weights), square)
  - r1_dw: grad(weigh(r1, weights), w)
  - r2: attention(x, square, w, causal=true)
  - r2_dx: grad(weigh(r2, weights), x)
  - r2_dsquare: grad(weigh(r2, weights), square)
  - r2_dw: grad(weigh(r2, weights), w)
  - r3: attention(square, x, y, causal=true)
  - r3_dsquare: grad(weigh(r3, weights), square)
  - r3_dx: grad(weigh(r3, weights), x)
  - r3_dy: grad(weigh(r3, weights), y)
  - r4: attention(t, t, t, causal=true, scale=2)
  - r4_dt: grad(weigh(r4, weights), t)
  - r5: attention(t, square, u, scale=-0.5)
  - r5_dt: grad(weigh(r5, weights), t)
  - r5_dsquare: grad(weigh(r5, weights), square)
  - r5_du: grad(weigh(r5, weights), u)
  - r6: attention(t, x, y, scale=0)
  - r6_dt: grad(weigh(r6, weights), t)
  - r6_dx: grad(weigh(r6, weights), x)
  - r6_dy: grad(weigh(r6, weights), y)
  - r7: attention(heads, keys, u)
  - r7_dheads: grad(weigh(r7, weights), heads)
  - r7_dkeys: grad(weigh(r7, weights), keys)
  - r7_du: grad(weigh(r7, weights), u)
  - r8: attention(heads, keys, u, causal=true)
  - r8_dheads: grad(weigh(r8, weights), heads)
  - r8_dkeys: grad(weigh(r8, weights), keys)
  - r8_du: grad(weigh(r8, weights), u)
  - r9: attention(heads, keys, u, mask=b)
  - r9_dheads: grad(weigh(r9, weights), heads)
  - r9_dkeys: grad(weigh(r9, weights), keys)
  - r9_du: grad(weigh(r9, weights), u)
  - r10: attention(heads, unsqueeze(w, 0), unsqueeze(w * w, 0), mask=unsqueeze(c, 0))
  - r10_dheads: grad(weigh(r10, weights), heads)
  - r10_dw: grad(weigh(r10, weights), w)
  - r11: attention(30 * x, 30 * square, w)
  - r11_dx: grad(weigh(r11, weights), x)
  - r11_dsquare: grad(weigh(r11, weights), square)
  - r11_dw: grad(weigh(r11, weights), w)
  - r12: attention(x, square, w, mask=y)
  - r12_dx: grad(weigh(r12, weights), x)
  - r12_dsquare: grad(weigh(r12, weights), square)
  - r12_dw: grad(weigh(r12, weights), w)
  - r12_dy: grad(weigh(r12, weights), y)
  - r13: attention(x, square, w, mask=detach(masked))
  - r13_dx: grad(weigh(r13, weights), x)
  - r13_dsquare: grad(weigh(r13, weights), square)
  - r13_dw: grad(weigh(r13, weights), w)
  - r13_dmasked: grad(weigh(r13, weights), masked)
  - r14: attention(empty, square, w)
  - r14_dempty: grad(weigh(r14, weights), empty)
  - r14_dsquare: grad(weigh(r14, weights), square)
  - r14_dw: grad(weigh(r14, weights), w)
  - r15: attention(x, square, w, mask=b * (unsqueeze(ids, 1) > 0))
  - r15_dx: grad(weigh(r15, weights), x)
  - r15_dsquare: grad(weigh(r15, weights), square)
  - r15_dw: grad(weigh(r15, weights), w)
  - r16: attention(x, empty, empty)
  - r16_dx: grad(weigh(r16, weights), x)
  - r16_dempty: grad(weigh(r16, weights), empty)
expect:
  r0: {file: *f, key: r0}
  r0_dx: {file: *f, key: r0_dx}
  r0_dy: {file: *f, key: r0_dy}
  r0_dp: {file: *f, key: r0_dp}
  r1: {file: *f, key: r1}
  r1_dx: {file: *f, key: r1_dx}
  r1_dsquare: {file: *f, key: r1_dsquare}
  r1_dw: {file: *f, key: r1_dw}
  r2: {file: *f, key: r2}
  r2_dx: {file: *f, key: r2_dx}
  r2_dsquare: {file: *f, key: r2_dsquare}
  r2_dw: {file: *f, key: r2_dw}
  r3: {file: *f, key: r3}
  r3_dsquare: {file: *f, key: r3_dsquare}
  r3_dx: {file: *f, key: r3_dx}
  r3_dy: {file: *f, key: r3_dy}
  r4: {file: *f, key: r4}
  r4_dt: {file: *f, key: r4_dt}
  r5: {file: *f, key: r5}
  r5_dt: {file: *f, key: r5_dt}
  r5_dsquare: {file: *f, key: r5_dsquare}
  r5_du: {file: *f, key: r5_du}
  r6: {file: *f, key: r6}
  r6_dt: {file: *f, key: r6_dt}
  r6_dx: {file: *f, key: r6_dx}
  r6_dy: {file: *f, key: r6_dy}
  r7: {file: *f, key: r7}
  r7_dheads: {file: *f, key: r7_dheads}
  r7_dkeys: {file: *f, key: r7_dkeys}
  r7_du: {file: *f, key: r7_du}
  r8: {file: *f, key: r8}
  r8_dheads: {file: *f, key: r8_dheads}
  r8_dkeys: {file: *f, key: r8_dkeys}
  r8_du: {file: *f, key: r8_du}
  r9: {file: *f, key: r9}
  r9_dheads: {file: *f, key: r9_dheads}
  r9_dkeys: {file: *f, key: r9_dkeys}
  r9_du: {file: *f, key: r9_du}
  r10: {file: *f, key: r10}
  r10_dheads: {file: *f, key: r10_dheads}
  r10_dw: {file: *f, key: r10_dw}
  r11: {file: *f, key: r11}
  r11_dx: {file: *f, key: r11_dx}
  r11_dsquare: {file: *f, key: r11_dsquare}
  r11_dw: {file: *f, key: r11_dw}
  r12: {file: *f, key: r12}
  r12_dx: {file: *f, key: r12_dx}
  r12_dsquare: {file: *f, key: r12_dsquare}
  r12_dw: {file: *f, key: r12_dw}
  r12_dy: {file: *f, key: r12_dy}
  r13: {file: *f, key: r13}
  r13_dx: {file: *f, key: r13_dx}
  r13_dsquare: {file: *f, key: r13_dsquare}
  r13_dw: {file: *f, key: r13_dw}
  r13_dmasked: {file: *f, key: r13_dmasked}
  r14: {file: *f, key: r14}
  r14_dempty: {file: *f, key: r14_dempty}
  r14_dsquare: {file: *f, key: r14_dsquare}
  r14_dw: {file: *f, key: r14_dw}
  r15: {file: *f, key: r15}
  r15_dx: {file: *f, key: r15_dx}
  r15_dsquare: {file: *f, key: r15_dsquare}
  r15_dw: {file: *f, key: r15_dw}
  r16: {file: *f, key: r16}
  r16_dx: {file: *f, key: r16_dx}
  r16_dempty: {file: *f, key: r16_dempty}
