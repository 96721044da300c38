# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f elementwise.safetensors, key: weights}
  x: {file: *f, key: x}
  p: {file: *f, key: p}
  s: {file: *f, key: s}
  empty: {file: *f, key: empty}
  y: {file: *f, key: y}
  ties: {file: *f, key: ties}
  halves: {file: *f, key: halves}
  far: {file: *f, key: far}
  ends: {file: *f, key: ends}
  v: {file: *f, key: v}
  others: {file: *f, key: others}
  b: {file: *f, key: b}
  c: {file: *f, key: c}
  column: {file: *f, key: column}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: exp(x)
  - r0_dx: grad(weigh(r0, weights), x)
  - r1: log(p)
  - r1_dp: grad(weigh(r1, weights), p)
  - r2: sqrt(p)
  - r2_dp: grad(weigh(r2, weights), p)
  - r3: rsqrt(p)
  - r3_dp: grad(weigh(r3, weights), p)
  - r4: abs(x)
  - r4_dx: grad(weigh(r4, weights), x)
  - r5: sign(x)
  - r5_dx: grad(weigh(r5, weights), x)
  - r6: round(3 * x)
  - r6_dx: grad(weigh(r6, weights), x)
  - r7: sin(x)
  - r7_dx: grad(weigh(r7, weights), x)
  - r8: cos(x)
  - r8_dx: grad(weigh(r8, weights), x)
  - r9: tanh(x)
  - r9_dx: grad(weigh(r9, weights), x)
  - r10: sigmoid(x)
  - r10_dx: grad(weigh(r10, weights), x)
  - r11: relu(x)
  - r11_dx: grad(weigh(r11, weights), x)
  - r12: silu(x)
  - r12_dx: grad(weigh(r12, weights), x)
  - r13: gelu(x)
  - r13_dx: grad(weigh(r13, weights), x)
  - r14: gelu(x, approximate=none)
  - r14_dx: grad(weigh(r14, weights), x)
  - r15: gelu(x, approximate=tanh)
  - r15_dx: grad(weigh(r15, weights), x)
  - r16: exp(s)
  - r16_ds: grad(weigh(r16, weights), s)
  - r17: exp(empty)
  - r17_dempty: grad(weigh(r17, weights), empty)
  - r18: detach(x) * y
  - r18_dx: grad(weigh(r18, weights), x)
  - r18_dy: grad(weigh(r18, weights), y)
  - r19: abs(ties)
  - r19_dties: grad(weigh(r19, weights), ties)
  - r20: sign(ties)
  - r20_dties: grad(weigh(r20, weights), ties)
  - r21: relu(ties)
  - r21_dties: grad(weigh(r21, weights), ties)
  - r22: round(halves)
  - r22_dhalves: grad(weigh(r22, weights), halves)
  - r23: sqrt(relu(ties))
  - r23_dties: grad(weigh(r23, weights), ties)
  - r24: log(abs(ties))
  - r25: rsqrt(abs(ties))
  - r26: tanh(far)
  - r26_dfar: grad(weigh(r26, weights), far)
  - r27: sigmoid(far)
  - r27_dfar: grad(weigh(r27, weights), far)
  - r28: silu(far)
  - r28_dfar: grad(weigh(r28, weights), far)
  - r29: gelu(far)
  - r29_dfar: grad(weigh(r29, weights), far)
  - r30: gelu(far, approximate=tanh)
  - r30_dfar: grad(weigh(r30, weights), far)
  - r31: sin(far)
  - r31_dfar: grad(weigh(r31, weights), far)
  - r32: exp(minimum(far, 1))
  - r32_dfar: grad(weigh(r32, weights), far)
  - r33: exp(ends)
  - r33_dends: grad(weigh(r33, weights), ends)
  - r34: tanh(ends)
  - r34_dends: grad(weigh(r34, weights), ends)
  - r35: sigmoid(ends)
  - r35_dends: grad(weigh(r35, weights), ends)
  - r36: relu(ends)
  - r36_dends: grad(weigh(r36, weights), ends)
  - r37: abs(ends)
  - r37_dends: grad(weigh(r37, weights), ends)
  - r38: sign(ends)
  - r38_dends: grad(weigh(r38, weights), ends)
  - r39: round(ends)
  - r39_dends: grad(weigh(r39, weights), ends)
  - r40: floor(3 * x)
  - r40_dx: grad(weigh(r40, weights), x)
  - r41: floor(halves)
  - r41_dhalves: grad(weigh(r41, weights), halves)
  - r42: floor(ties)
  - r42_dties: grad(weigh(r42, weights), ties)
  - r43: floor(far)
  - r43_dfar: grad(weigh(r43, weights), far)
  - r44: floor(ends)
  - r44_dends: grad(weigh(r44, weights), ends)
  - r45: ceil(3 * x)
  - r45_dx: grad(weigh(r45, weights), x)
  - r46: ceil(halves)
  - r46_dhalves: grad(weigh(r46, weights), halves)
  - r47: ceil(far)
  - r47_dfar: grad(weigh(r47, weights), far)
  - r48: ceil(ends)
  - r48_dends: grad(weigh(r48, weights), ends)
  - r49: erf(x)
  - r49_dx: grad(weigh(r49, weights), x)
  - r50: erf(far)
  - r50_dfar: grad(weigh(r50, weights), far)
  - r51: erf(ends)
  - r51_dends: grad(weigh(r51, weights), ends)
  - r52: reciprocal(x)
  - r52_dx: grad(weigh(r52, weights), x)
  - r53: reciprocal(ties)
  - r53_dties: grad(weigh(r53, weights), ties)
  - r54: reciprocal(ends)
  - r54_dends: grad(weigh(r54, weights), ends)
  - r55: softplus(x)
  - r55_dx: grad(weigh(r55, weights), x)
  - r56: softplus(far)
  - r56_dfar: grad(weigh(r56, weights), far)
  - r57: softplus(ends)
  - r57_dends: grad(weigh(r57, weights), ends)
  - r58: softplus(x, beta=2.5)
  - r58_dx: grad(weigh(r58, weights), x)
  - r59: softplus(halves, 2, 1)
  - r59_dhalves: grad(weigh(r59, weights), halves)
  - r60: softplus(x, beta=-3)
  - r60_dx: grad(weigh(r60, weights), x)
  - r61: isnan(x)
  - r62: isnan(ends - ends)
  - r63: isinf(ends)
  - r64: isinf(ends - ends)
  - r65: isfinite(ends)
  - r66: isfinite(ends - ends)
  - r67: isnan(empty)
  - r68: maximum(x, y)
  - r68_dx: grad(weigh(r68, weights), x)
  - r68_dy: grad(weigh(r68, weights), y)
  - r69: maximum(x, v)
  - r69_dx: grad(weigh(r69, weights), x)
  - r69_dv: grad(weigh(r69, weights), v)
  - r70: maximum(ties, others)
  - r70_dties: grad(weigh(r70, weights), ties)
  - r70_dothers: grad(weigh(r70, weights), others)
  - r71: maximum(ties, 0)
  - r71_dties: grad(weigh(r71, weights), ties)
  - r72: maximum(ends, x)
  - r72_dends: grad(weigh(r72, weights), ends)
  - r72_dx: grad(weigh(r72, weights), x)
  - r73: minimum(x, y)
  - r73_dx: grad(weigh(r73, weights), x)
  - r73_dy: grad(weigh(r73, weights), y)
  - r74: minimum(1, p)
  - r74_dp: grad(weigh(r74, weights), p)
  - r75: minimum(ties, others)
  - r75_dties: grad(weigh(r75, weights), ties)
  - r75_dothers: grad(weigh(r75, weights), others)
  - r76: minimum(ends, 0)
  - r76_dends: grad(weigh(r76, weights), ends)
  - r77: where(b, x, y)
  - r77_dx: grad(weigh(r77, weights), x)
  - r77_dy: grad(weigh(r77, weights), y)
  - r78: where(c, x, 0)
  - r78_dx: grad(weigh(r78, weights), x)
  - r79: where(b, 1.5, v)
  - r79_dv: grad(weigh(r79, weights), v)
  - r80: where(b, x, -inf)
  - r80_dx: grad(weigh(r80, weights), x)
  - r81: where(x > 0, column, v)
  - r81_dx: grad(weigh(r81, weights), x)
  - r81_dcolumn: grad(weigh(r81, weights), column)
  - r81_dv: grad(weigh(r81, weights), v)
  - r82: where(b, ends, x)
  - r82_dends: grad(weigh(r82, weights), ends)
  - r82_dx: grad(weigh(r82, weights), x)
  - r83: clamp(x, -0.5, 0.5)
  - r83_dx: grad(weigh(r83, weights), x)
  - r84: clamp(x, min=0)
  - r84_dx: grad(weigh(r84, weights), x)
  - r85: clamp(x, max=0)
  - r85_dx: grad(weigh(r85, weights), x)
  - r86: clamp(ties, 0, 1)
  - r86_dties: grad(weigh(r86, weights), ties)
  - r87: clamp(x, 1, -1)
  - r87_dx: grad(weigh(r87, weights), x)
  - r88: clamp(ends, -1, 1)
  - r88_dends: grad(weigh(r88, weights), ends)
  - r89: clamp(x, -p, p)
  - r89_dx: grad(weigh(r89, weights), x)
  - r89_dp: grad(weigh(r89, weights), p)
  - r90: clamp(ties, min=others)
  - r90_dties: grad(weigh(r90, weights), ties)
  - r90_dothers: grad(weigh(r90, weights), others)
  - r91: clamp(ties, max=others)
  - r91_dties: grad(weigh(r91, weights), ties)
  - r91_dothers: grad(weigh(r91, weights), others)
  - r92: clamp(x, p, -p)
  - r92_dx: grad(weigh(r92, weights), x)
  - r92_dp: grad(weigh(r92, weights), p)
expect:
  r0: {file: *f, key: r0}
  r0_dx: {file: *f, key: r0_dx}
  r1: {file: *f, key: r1}
  r1_dp: {file: *f, key: r1_dp}
  r2: {file: *f, key: r2}
  r2_dp: {file: *f, key: r2_dp}
  r3: {file: *f, key: r3}
  r3_dp: {file: *f, key: r3_dp}
  r4: {file: *f, key: r4}
  r4_dx: {file: *f, key: r4_dx}
  r5: {file: *f, key: r5}
  r5_dx: {file: *f, key: r5_dx}
  r6: {file: *f, key: r6}
  r6_dx: {file: *f, key: r6_dx}
  r7: {file: *f, key: r7}
  r7_dx: {file: *f, key: r7_dx}
  r8: {file: *f, key: r8}
  r8_dx: {file: *f, key: r8_dx}
  r9: {file: *f, key: r9}
  r9_dx: {file: *f, key: r9_dx}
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
  r16: {file: *f, key: r16}
  r16_ds: {file: *f, key: r16_ds}
  r17: {file: *f, key: r17}
  r17_dempty: {file: *f, key: r17_dempty}
  r18: {file: *f, key: r18}
  r18_dx: {file: *f, key: r18_dx}
  r18_dy: {file: *f, key: r18_dy}
  r19: {file: *f, key: r19}
  r19_dties: {file: *f, key: r19_dties}
  r20: {file: *f, key: r20}
  r20_dties: {file: *f, key: r20_dties}
  r21: {file: *f, key: r21}
  r21_dties: {file: *f, key: r21_dties}
  r22: {file: *f, key: r22}
  r22_dhalves: {file: *f, key: r22_dhalves}
  r23: {file: *f, key: r23}
  r23_dties: {file: *f, key: r23_dties}
  r24: {file: *f, key: r24}
  r25: {file: *f, key: r25}
  r26: {file: *f, key: r26}
  r26_dfar: {file: *f, key: r26_dfar}
  r27: {file: *f, key: r27}
  r27_dfar: {file: *f, key: r27_dfar}
  r28: {file: *f, key: r28}
  r28_dfar: {file: *f, key: r28_dfar}
  r29: {file: *f, key: r29}
  r29_dfar: {file: *f, key: r29_dfar}
  r30: {file: *f, key: r30}
  r30_dfar: {file: *f, key: r30_dfar}
  r31: {file: *f, key: r31}
  r31_dfar: {file: *f, key: r31_dfar}
  r32: {file: *f, key: r32}
  r32_dfar: {file: *f, key: r32_dfar}
  r33: {file: *f, key: r33}
  r33_dends: {file: *f, key: r33_dends}
  r34: {file: *f, key: r34}
  r34_dends: {file: *f, key: r34_dends}
  r35: {file: *f, key: r35}
  r35_dends: {file: *f, key: r35_dends}
  r36: {file: *f, key: r36}
  r36_dends: {file: *f, key: r36_dends}
  r37: {file: *f, key: r37}
  r37_dends: {file: *f, key: r37_dends}
  r38: {file: *f, key: r38}
  r38_dends: {file: *f, key: r38_dends}
  r39: {file: *f, key: r39}
  r39_dends: {file: *f, key: r39_dends}
  r40: {file: *f, key: r40}
  r40_dx: {file: *f, key: r40_dx}
  r41: {file: *f, key: r41}
  r41_dhalves: {file: *f, key: r41_dhalves}
  r42: {file: *f, key: r42}
  r42_dties: {file: *f, key: r42_dties}
  r43: {file: *f, key: r43}
  r43_dfar: {file: *f, key: r43_dfar}
  r44: {file: *f, key: r44}
  r44_dends: {file: *f, key: r44_dends}
  r45: {file: *f, key: r45}
  r45_dx: {file: *f, key: r45_dx}
  r46: {file: *f, key: r46}
  r46_dhalves: {file: *f, key: r46_dhalves}
  r47: {file: *f, key: r47}
  r47_dfar: {file: *f, key: r47_dfar}
  r48: {file: *f, key: r48}
  r48_dends: {file: *f, key: r48_dends}
  r49: {file: *f, key: r49}
  r49_dx: {file: *f, key: r49_dx}
  r50: {file: *f, key: r50}
  r50_dfar: {file: *f, key: r50_dfar}
  r51: {file: *f, key: r51}
  r51_dends: {file: *f, key: r51_dends}
  r52: {file: *f, key: r52}
  r52_dx: {file: *f, key: r52_dx}
  r53: {file: *f, key: r53}
  r53_dties: {file: *f, key: r53_dties}
  r54: {file: *f, key: r54}
  r54_dends: {file: *f, key: r54_dends}
  r55: {file: *f, key: r55}
  r55_dx: {file: *f, key: r55_dx}
  r56: {file: *f, key: r56}
  r56_dfar: {file: *f, key: r56_dfar}
  r57: {file: *f, key: r57}
  r57_dends: {file: *f, key: r57_dends}
  r58: {file: *f, key: r58}
  r58_dx: {file: *f, key: r58_dx}
  r59: {file: *f, key: r59}
  r59_dhalves: {file: *f, key: r59_dhalves}
  r60: {file: *f, key: r60}
  r60_dx: {file: *f, key: r60_dx}
  r61: {file: *f, key: r61}
  r62: {file: *f, key: r62}
  r63: {file: *f, key: r63}
  r64: {file: *f, key: r64}
  r65: {file: *f, key: r65}
  r66: {file: *f, key: r66}
  r67: {file: *f, key: r67}
  r68: {file: *f, key: r68}
  r68_dx: {file: *f, key: r68_dx}
  r68_dy: {file: *f, key: r68_dy}
  r69: {file: *f, key: r69}
  r69_dx: {file: *f, key: r69_dx}
  r69_dv: {file: *f, key: r69_dv}
  r70: {file: *f, key: r70}
  r70_dties: {file: *f, key: r70_dties}
  r70_dothers: {file: *f, key: r70_dothers}
  r71: {file: *f, key: r71}
  r71_dties: {file: *f, key: r71_dties}
  r72: {file: *f, key: r72}
  r72_dends: {file: *f, key: r72_dends}
  r72_dx: {file: *f, key: r72_dx}
  r73: {file: *f, key: r73}
  r73_dx: {file: *f, key: r73_dx}
  r73_dy: {file: *f, key: r73_dy}
  r74: {file: *f, key: r74}
  r74_dp: {file: *f, key: r74_dp}
  r75: {file: *f, key: r75}
  r75_dties: {file: *f, key: r75_dties}
  r75_dothers: {file: *f, key: r75_dothers}
  r76: {file: *f, key: r76}
  r76_dends: {file: *f, key: r76_dends}
  r77: {file: *f, key: r77}
  r77_dx: {file: *f, key: r77_dx}
  r77_dy: {file: *f, key: r77_dy}
  r78: {file: *f, key: r78}
  r78_dx: {file: *f, key: r78_dx}
  r79: {file: *f, key: r79}
  r79_dv: {file: *f, key: r79_dv}
  r80: {file: *f, key: r80}
  r80_dx: {file: *f, key: r80_dx}
  r81: {file: *f, key: r81}
  r81_dx: {file: *f, key: r81_dx}
  r81_dcolumn: {file: *f, key: r81_dcolumn}
  r81_dv: {file: *f, key: r81_dv}
  r82: {file: *f, key: r82}
  r82_dends: {file: *f, key: r82_dends}
  r82_dx: {file: *f, key: r82_dx}
  r83: {file: *f, key: r83}
  r83_dx: {file: *f, key: r83_dx}
  r84: {file: *f, key: r84}
  r84_dx: {file: *f, key: r84_dx}
  r85: {file: *f, key: r85}
  r85_dx: {file: *f, key: r85_dx}
  r86: {file: *f, key: r86}
  r86_dties: {file: *f, key: r86_dties}
  r87: {file: *f, key: r87}
  r87_dx: {file: *f, key: r87_dx}
  r88: {file: *f, key: r88}
  r88_dends: {file: *f, key: r88_dends}
  r89: {file: *f, key: r89}
  r89_dx: {file: *f, key: r89_dx}
  r89_dp: {file: *f, key: r89_dp}
  r90: {file: *f, key: r90}
  r90_dties: {file: *f, key: r90_dties}
  r90_dothers: {file: *f, key: r90_dothers}
  r91: {file: *f, key: r91}
  r91_dties: {file: *f, key: r91_dties}
  r91_dothers: {file: *f, key: r91_dothers}
  r92: {file: *f, key: r92}
  r92_dx: {file: *f, key: r92_dx}
  r92_dp: {file: *f, key: r92_dp}
