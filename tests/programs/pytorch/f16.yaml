# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f16
inputs:
  weights: {file: &f f16.safetensors, key: weights}
  x: {file: *f, key: x}
  v: {file: *f, key: v}
  p: {file: *f, key: p}
  k: {file: *f, key: k}
  n: {file: *f, key: n}
  w: {file: *f, key: w}
  t: {file: *f, key: t}
  ids: {file: *f, key: ids}
  heads: {file: *f, key: heads}
  keys: {file: *f, key: keys}
  u: {file: *f, key: u}
  halves: {file: *f, key: halves}
  image: {file: *f, key: image}
  filters: {file: *f, key: filters}
  bias: {file: *f, key: bias}
  skipped: {file: *f, key: skipped}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: x + v
  - r0_dx: grad(weigh(r0, weights), x)
  - r0_dv: grad(weigh(r0, weights), v)
  - r1: x * p
  - r1_dx: grad(weigh(r1, weights), x)
  - r1_dp: grad(weigh(r1, weights), p)
  - r2: x / p
  - r2_dx: grad(weigh(r2, weights), x)
  - r2_dp: grad(weigh(r2, weights), p)
  - r3: p ** 2
  - r3_dp: grad(weigh(r3, weights), p)
  - r4: k * 0.3
  - r5: k / n
  - r6: k + x
  - r6_dx: grad(weigh(r6, weights), x)
  - r7: exp(x)
  - r7_dx: grad(weigh(r7, weights), x)
  - r8: log(p)
  - r8_dp: grad(weigh(r8, weights), p)
  - r9: rsqrt(p)
  - r9_dp: grad(weigh(r9, weights), p)
  - r10: tanh(x)
  - r10_dx: grad(weigh(r10, weights), x)
  - r11: sigmoid(x)
  - r11_dx: grad(weigh(r11, weights), x)
  - r12: silu(x)
  - r12_dx: grad(weigh(r12, weights), x)
  - r13: gelu(x)
  - r13_dx: grad(weigh(r13, weights), x)
  - r14: gelu(x, approximate=tanh)
  - r14_dx: grad(weigh(r14, weights), x)
  - r15: x @ w
  - r15_dx: grad(weigh(r15, weights), x)
  - r15_dw: grad(weigh(r15, weights), w)
  - r16: sum(t, dim=0)
  - r16_dt: grad(weigh(r16, weights), t)
  - r17: mean(x)
  - r17_dx: grad(weigh(r17, weights), x)
  - r18: var(x, dim=1)
  - r18_dx: grad(weigh(r18, weights), x)
  - r19: logsumexp(x, 1)
  - r19_dx: grad(weigh(r19, weights), x)
  - r20: cumsum(x, 1)
  - r20_dx: grad(weigh(r20, weights), x)
  - r21: softmax(x)
  - r21_dx: grad(weigh(r21, weights), x)
  - r22: log_softmax(x)
  - r22_dx: grad(weigh(r22, weights), x)
  - r23: layer_norm(x)
  - r23_dx: grad(weigh(r23, weights), x)
  - r24: rms_norm(x)
  - r24_dx: grad(weigh(r24, weights), x)
  - r25: cross_entropy(x, ids)
  - r25_dx: grad(weigh(r25, weights), x)
  - r26: cast(cast(x, f64) / 3, like=x)
  - r26_dx: grad(weigh(r26, weights), x)
  - r27: sum(ones([3000]))
  - r28: attention(heads, keys, u, causal=true)
  - r28_dheads: grad(weigh(r28, weights), heads)
  - r28_dkeys: grad(weigh(r28, weights), keys)
  - r28_du: grad(weigh(r28, weights), u)
  - r29: erf(x)
  - r29_dx: grad(weigh(r29, weights), x)
  - r30: softplus(x, beta=2)
  - r30_dx: grad(weigh(r30, weights), x)
  - r31: reciprocal(p)
  - r31_dp: grad(weigh(r31, weights), p)
  - r32: floor(halves)
  - r32_dhalves: grad(weigh(r32, weights), halves)
  - r33: prod(x, 1)
  - r33_dx: grad(weigh(r33, weights), x)
  - r34: sort(x)[0]
  - r34_dx: grad(weigh(r34, weights), x)
  - r35: conv2d(image, filters, bias, stride=2, padding=1)
  - r35_dimage: grad(weigh(r35, weights), image)
  - r35_dfilters: grad(weigh(r35, weights), filters)
  - r35_dbias: grad(weigh(r35, weights), bias)
  - r36: cross_entropy(t, skipped, ignore_index=-100)
  - r36_dt: grad(weigh(r36, weights), t)
expect:
  r0: {file: *f, key: r0}
  r0_dx: {file: *f, key: r0_dx}
  r0_dv: {file: *f, key: r0_dv}
  r1: {file: *f, key: r1}
  r1_dx: {file: *f, key: r1_dx}
  r1_dp: {file: *f, key: r1_dp}
  r2: {file: *f, key: r2}
  r2_dx: {file: *f, key: r2_dx}
  r2_dp: {file: *f, key: r2_dp}
  r3: {file: *f, key: r3}
  r3_dp: {file: *f, key: r3_dp}
  r4: {file: *f, key: r4}
  r5: {file: *f, key: r5}
  r6: {file: *f, key: r6}
  r6_dx: {file: *f, key: r6_dx}
  r7: {file: *f, key: r7}
  r7_dx: {file: *f, key: r7_dx}
  r8: {file: *f, key: r8}
  r8_dp: {file: *f, key: r8_dp}
  r9: {file: *f, key: r9}
  r9_dp: {file: *f, key: r9_dp}
  r10: {file: *f, key: r10}
  r10_dx: {file: *f, key: r10_dx}
  r11: {file: *f, key: r11}
  r11_dx: {file: *f, key: r11_dx}
  r12: {file: *f, key: r12}
  r12_dx: {file: *f, key: r12_dx}
  r13: {file: *f, key: r13}
  r13_dx: {file: *f, key: r13_dx}
  r14: {file: *f, key: r14}
  r14_dx: {file: *f, key: r14_dx}
  r15: {file: *f, key: r15}
  r15_dx: {file: *f, key: r15_dx}
  r15_dw: {file: *f, key: r15_dw}
  r16: {file: *f, key: r16}
  r16_dt: {file: *f, key: r16_dt}
  r17: {file: *f, key: r17}
  r17_dx: {file: *f, key: r17_dx}
  r18: {file: *f, key: r18}
  r18_dx: {file: *f, key: r18_dx}
  r19: {file: *f, key: r19}
  r19_dx: {file: *f, key: r19_dx}
  r20: {file: *f, key: r20}
  r20_dx: {file: *f, key: r20_dx}
  r21: {file: *f, key: r21}
  r21_dx: {file: *f, key: r21_dx}
  r22: {file: *f, key: r22}
  r22_dx: {file: *f, key: r22_dx}
  r23: {file: *f, key: r23}
  r23_dx: {file: *f, key: r23_dx}
  r24: {file: *f, key: r24}
  r24_dx: {file: *f, key: r24_dx}
  r25: {file: *f, key: r25}
  r25_dx: {file: *f, key: r25_dx}
  r26: {file: *f, key: r26}
  r26_dx: {file: *f, key: r26_dx}
  r27: {file: *f, key: r27}
  r28: {file: *f, key: r28}
  r28_dheads: {file: *f, key: r28_dheads}
  r28_dkeys: {file: *f, key: r28_dkeys}
  r28_du: {file: *f, key: r28_du}
  r29: {file: *f, key: r29}
  r29_dx: {file: *f, key: r29_dx}
  r30: {file: *f, key: r30}
  r30_dx: {file: *f, key: r30_dx}
  r31: {file: *f, key: r31}
  r31_dp: {file: *f, key: r31_dp}
  r32: {file: *f, key: r32}
  r32_dhalves: {file: *f, key: r32_dhalves}
  r33: {file: *f, key: r33}
  r33_dx: {file: *f, key: r33_dx}
  r34: {file: *f, key: r34}
  r34_dx: {file: *f, key: r34_dx}
  r35: {file: *f, key: r35}
  r35_dimage: {file: *f, key: r35_dimage}
  r35_dfilters: {file: *f, key: r35_dfilters}
  r35_dbias: {file: *f, key: r35_dbias}
  r36: {file: *f, key: r36}
  r36_dt: {file: *f, key: r36_dt}
