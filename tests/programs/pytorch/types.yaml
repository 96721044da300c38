# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f types.safetensors, key: weights}
  k: {file: *f, key: k}
  n: {file: *f, key: n}
  x: {file: *f, key: x}
  k32: {file: *f, key: k32}
  k8: {file: *f, key: k8}
  byte: {file: *f, key: byte}
  b: {file: *f, key: b}
  c: {file: *f, key: c}
  halves: {file: *f, key: halves}
  ties: {file: *f, key: ties}
  cols: {file: *f, key: cols}
  ids: {file: *f, key: ids}
  no_ids: {file: *f, key: no_ids}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: k + n
  - r1: k - 1
  - r2: k * n
  - r3: -k
  - r4: k // n
  - r5: k // -2
  - r6: k % n
  - r7: k % -4
  - r8: k ** 3
  - r9: 2 ** abs(k)
  - r10: k / n
  - r11: k / 4
  - r12: k * 0.5
  - r13: k + x
  - r13_dx: grad(weigh(r13, weights), x)
  - r14: k ** 0.0
  - r15: n ** -1.0
  - r16: x ** n
  - r16_dx: grad(weigh(r16, weights), x)
  - r17: k // 2.5
  - r18: k % 2.5
  - r19: k < n
  - r20: k >= x
  - r21: k == 3.0
  - r22: k > 2.5
  - r23: k32 + k32
  - r24: k32 + n
  - r25: k32 * 2
  - r26: k32 * sum(n)
  - r27: k8 + k8
  - r28: k8 * 3
  - r29: -k8
  - r30: abs(k8)
  - r31: k8 + k32
  - r32: k8 / 2
  - r33: k8 // 3
  - r34: byte + byte
  - r35: byte - 5
  - r36: -byte
  - r37: byte * n
  - r38: byte + k32
  - r39: byte > 100
  - r40: byte * 0.5
  - r41: b + c
  - r42: b * c
  - r43: b + 1
  - r44: b * 2.5
  - r45: b * x
  - r45_dx: grad(weigh(r45, weights), x)
  - r46: b + k8
  - r47: b == c
  - r48: b < c
  - r49: b / 2
  - r50: b + true
  - r51: exp(k)
  - r52: sqrt(abs(k))
  - r53: rsqrt(abs(n))
  - r54: log(abs(n))
  - r55: sin(k)
  - r56: cos(b)
  - r57: tanh(k)
  - r58: sigmoid(k)
  - r59: abs(k)
  - r60: sign(k)
  - r61: round(k)
  - r62: relu(k)
  - r63: maximum(k, n)
  - r64: maximum(k, 0.5)
  - r65: minimum(k, x)
  - r65_dx: grad(weigh(r65, weights), x)
  - r66: minimum(k8, k32)
  - r67: maximum(b, c)
  - r68: clamp(k, -2, 4)
  - r69: clamp(k, max=2.5)
  - r70: where(b, k, n)
  - r71: where(b, k, 0.5)
  - r72: where(b, 1, 0)
  - r73: where(b, k8, x)
  - r73_dx: grad(weigh(r73, weights), x)
  - r74: where(b, b, c)
  - r75: cast(3 * x, i64)
  - r76: cast(halves, i32)
  - r77: cast(k32, i8)
  - r78: cast(k, u8)
  - r79: cast(ties, bool)
  - r80: cast(k, bool)
  - r81: cast(b, f64)
  - r82: cast(k, like=x)
  - r83: cast(halves, like=k8)
  - r84: cast(byte, i8)
  - r85: cast(x, f64)
  - r85_dx: grad(weigh(r85, weights), x)
  - r86: cast(2, f64)
  - r87: k @ n
  - r88: k @ transpose(k)
  - r89: k8 @ k8
  - r90: einsum("ij,j->i", k, n)
  - r91: sum(k)
  - r92: sum(b, dim=0)
  - r93: sum(byte)
  - r94: sum(k32 * c)
  - r95: max(k, dim=1)
  - r96: min(k8)
  - r97: max(b, dim=0)
  - r98: min(b)
  - r99: logsumexp(k, 1)
  - r100: cumsum(k, 1)
  - r101: cumsum(b, -1)
  - r102: cumsum(byte, 0)
  - r103: argmax(k, 0)
  - r104: topk(k, 2)[0]
  - r105: topk(k8, 2)[1]
  - r106: tril(k)
  - r107: tril(b)
  - r108: concat([k, x])
  - r108_dx: grad(weigh(r108, weights), x)
  - r109: concat([k8, k32])
  - r110: stack([c, n])
  - r111: pad(b, 0, 1, 0)
  - r112: take_along_dim(k, cols, 1)
  - r113: transpose(b)
  - r114: index_add(k, 0, select(cols, 0, 1), k)
  - r115: embedding(ids, transpose(k))
  - r116: floor(k)
  - r117: ceil(k8)
  - r118: floor(k / 2)
  - r119: erf(k)
  - r120: reciprocal(n)
  - r121: isnan(k)
  - r122: isinf(k32)
  - r123: isfinite(k8)
  - r124: isfinite(b)
  - r125: isinf(b)
  - r126: prod(k)
  - r127: prod(n)
  - r128: prod(k8)
  - r129: prod(b, 0)
  - r130: prod(no_ids)
  - r131: any(k, 0)
  - r132: all(k, 1)
  - r133: any(byte)
  - r134: all(byte)
  - r135: triu(k)
  - r136: triu(b)
  - r137: sort(k8)[0]
  - r138: argsort(k8)
  - r139: sort(byte, descending=true)[0]
  - r140: sort(b)[0]
  - r141: argsort(b)
  - r142: bincount(cast(ids, u8), 3)
  - r143: conv2d(unsqueeze(k, 0), reshape(cols, [1, 1, 2, 2]))
expect:
  r0: {file: *f, key: r0}
  r1: {file: *f, key: r1}
  r2: {file: *f, key: r2}
  r3: {file: *f, key: r3}
  r4: {file: *f, key: r4}
  r5: {file: *f, key: r5}
  r6: {file: *f, key: r6}
  r7: {file: *f, key: r7}
  r8: {file: *f, key: r8}
  r9: {file: *f, key: r9}
  r10: {file: *f, key: r10}
  r11: {file: *f, key: r11}
  r12: {file: *f, key: r12}
  r13: {file: *f, key: r13}
  r13_dx: {file: *f, key: r13_dx}
  r14: {file: *f, key: r14}
  r15: {file: *f, key: r15}
  r16: {file: *f, key: r16}
  r16_dx: {file: *f, key: r16_dx}
  r17: {file: *f, key: r17}
  r18: {file: *f, key: r18}
  r19: {file: *f, key: r19}
  r20: {file: *f, key: r20}
  r21: {file: *f, key: r21}
  r22: {file: *f, key: r22}
  r23: {file: *f, key: r23}
  r24: {file: *f, key: r24}
  r25: {file: *f, key: r25}
  r26: {file: *f, key: r26}
  r27: {file: *f, key: r27}
  r28: {file: *f, key: r28}
  r29: {file: *f, key: r29}
  r30: {file: *f, key: r30}
  r31: {file: *f, key: r31}
  r32: {file: *f, key: r32}
  r33: {file: *f, key: r33}
  r34: {file: *f, key: r34}
  r35: {file: *f, key: r35}
  r36: {file: *f, key: r36}
  r37: {file: *f, key: r37}
  r38: {file: *f, key: r38}
  r39: {file: *f, key: r39}
  r40: {file: *f, key: r40}
  r41: {file: *f, key: r41}
  r42: {file: *f, key: r42}
  r43: {file: *f, key: r43}
  r44: {file: *f, key: r44}
  r45: {file: *f, key: r45}
  r45_dx: {file: *f, key: r45_dx}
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
  r62: {file: *f, key: r62}
  r63: {file: *f, key: r63}
  r64: {file: *f, key: r64}
  r65: {file: *f, key: r65}
  r65_dx: {file: *f, key: r65_dx}
  r66: {file: *f, key: r66}
  r67: {file: *f, key: r67}
  r68: {file: *f, key: r68}
  r69: {file: *f, key: r69}
  r70: {file: *f, key: r70}
  r71: {file: *f, key: r71}
  r72: {file: *f, key: r72}
  r73: {file: *f, key: r73}
  r73_dx: {file: *f, key: r73_dx}
  r74: {file: *f, key: r74}
  r75: {file: *f, key: r75}
  r76: {file: *f, key: r76}
  r77: {file: *f, key: r77}
  r78: {file: *f, key: r78}
  r79: {file: *f, key: r79}
  r80: {file: *f, key: r80}
  r81: {file: *f, key: r81}
  r82: {file: *f, key: r82}
  r83: {file: *f, key: r83}
  r84: {file: *f, key: r84}
  r85: {file: *f, key: r85}
  r85_dx: {file: *f, key: r85_dx}
  r86: {file: *f, key: r86}
  r87: {file: *f, key: r87}
  r88: {file: *f, key: r88}
  r89: {file: *f, key: r89}
  r90: {file: *f, key: r90}
  r91: {file: *f, key: r91}
  r92: {file: *f, key: r92}
  r93: {file: *f, key: r93}
  r94: {file: *f, key: r94}
  r95: {file: *f, key: r95}
  r96: {file: *f, key: r96}
  r97: {file: *f, key: r97}
  r98: {file: *f, key: r98}
  r99: {file: *f, key: r99}
  r100: {file: *f, key: r100}
  r101: {file: *f, key: r101}
  r102: {file: *f, key: r102}
  r103: {file: *f, key: r103}
  r104: {file: *f, key: r104}
  r105: {file: *f, key: r105}
  r106: {file: *f, key: r106}
  r107: {file: *f, key: r107}
  r108: {file: *f, key: r108}
  r108_dx: {file: *f, key: r108_dx}
  r109: {file: *f, key: r109}
  r110: {file: *f, key: r110}
  r111: {file: *f, key: r111}
  r112: {file: *f, key: r112}
  r113: {file: *f, key: r113}
  r114: {file: *f, key: r114}
  r115: {file: *f, key: r115}
  r116: {file: *f, key: r116}
  r117: {file: *f, key: r117}
  r118: {file: *f, key: r118}
  r119: {file: *f, key: r119}
  r120: {file: *f, key: r120}
  r121: {file: *f, key: r121}
  r122: {file: *f, key: r122}
  r123: {file: *f, key: r123}
  r124: {file: *f, key: r124}
  r125: {file: *f, key: r125}
  r126: {file: *f, key: r126}
  r127: {file: *f, key: r127}
  r128: {file: *f, key: r128}
  r129: {file: *f, key: r129}
  r130: {file: *f, key: r130}
  r131: {file: *f, key: r131}
  r132: {file: *f, key: r132}
  r133: {file: *f, key: r133}
  r134: {file: *f, key: r134}
  r135: {file: *f, key: r135}
  r136: {file: *f, key: r136}
  r137: {file: *f, key: r137}
  r138: {file: *f, key: r138}
  r139: {file: *f, key: r139}
  r140: {file: *f, key: r140}
  r141: {file: *f, key: r141}
  r142: {file: *f, key: r142}
  r143: {file: *f, key: r143}
