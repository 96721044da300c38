# What write_expected.py asks PyTorch. Each line of a program is expressions with `;` between them. Every expression
# gives a value, and a gradient for each float input that it depends on. One that PyTorch makes NaN is left out.
inputs:
  x: {shape: [2, 3]}
  y: {shape: [2, 3]}
  p: {shape: [2, 3], positive: true}
  v: {shape: [3]}
  column: {shape: [2, 1]}
  s: {data: 0.75}
  w: {shape: [3, 2]}
  t: {shape: [2, 2, 3]}
  u: {shape: [2, 3, 2]}
  square: {shape: [3, 3]}
  heads: {shape: [4, 2, 2]}
  keys: {shape: [2, 3, 2]}
  ties: {data: [[1, 0, 1], [-2, -2, 0]]}
  others: {data: [[1, 0, 2], [-2, -3, 1]]}
  halves: {data: [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]}
  far: {data: [-800, -40, -1.0e-9, 1.0e-9, 40, 700]}
  ends: {data: [[-.inf, 0.5, .inf], [-1.5, .inf, -.inf]]}
  masked: {data: [[-.inf, 0.5, 2], [-1.5, -.inf, -.inf]]}
  empty: {shape: [0, 3]}
  k: {data: [[7, -7, 0], [-4, 9, 3]], dtype: i64}
  n: {data: [2, -3, 5], dtype: i64}
  k32: {data: [2000000000, -9, 4], dtype: i32}
  k8: {data: [100, -128, 3], dtype: i8}
  byte: {data: [200, 0, 3], dtype: u8}
  b: {data: [[true, false, true], [false, false, true]], dtype: bool}
  c: {data: [true, true, false], dtype: bool}
  ids: {data: [2, 0], dtype: i64}
  cols: {data: [[2, 2], [0, 1]], dtype: i64}
  image: {shape: [2, 4, 3]}
  images: {shape: [2, 4, 3, 4]}
  filters: {shape: [2, 2, 2, 3]}
  bias: {shape: [2]}
  skipped: {data: [[2, -100], [-100, -100]], dtype: i64}
  no_ids: {data: [], dtype: i64}

f64:
  operators: |
    x + y; x + v; column + v; x + 2.5; x + s; x - y; 2 - x; v - x; -x; empty + v
    x * y; x * x; t * v; column * v; 3 * x; s * x; empty * s
    x / p; v / p; 2 / p; x / 4; 1 / ties; ends + 1; ends * -2; x / ends
    detach(x // p); detach(halves // -1); detach(halves // 0.5); x % p; x % -p; halves % 1.5; detach(5 % p)
    x ** 2; x ** 3; x ** 0; x ** 1; p ** y; 2 ** x; p ** -0.5; p ** 0.5; p ** s; ties ** 2; ties ** 0; 0 ** p
    abs(ties) ** abs(others); ends ** 2
    x < y; ties < others; ties <= others; ties > 0; ties >= 0; ties == others; ties != others; x > v; ends == inf
  elementwise: |
    exp(x); log(p); sqrt(p); rsqrt(p); abs(x); sign(x); round(3 * x); sin(x); cos(x); tanh(x); sigmoid(x); relu(x)
    silu(x); gelu(x); gelu(x, approximate=none); gelu(x, approximate=tanh); exp(s); exp(empty); detach(x) * y
    abs(ties); sign(ties); relu(ties); round(halves); sqrt(relu(ties)); log(abs(ties)); rsqrt(abs(ties))
    tanh(far); sigmoid(far); silu(far); gelu(far); gelu(far, approximate=tanh); sin(far); exp(minimum(far, 1))
    exp(ends); tanh(ends); sigmoid(ends); relu(ends); abs(ends); sign(ends); round(ends)
    floor(3 * x); floor(halves); floor(ties); floor(far); floor(ends); ceil(3 * x); ceil(halves); ceil(far); ceil(ends)
    erf(x); erf(far); erf(ends); reciprocal(x); reciprocal(ties); reciprocal(ends)
    softplus(x); softplus(far); softplus(ends); softplus(x, beta=2.5); softplus(halves, 2, 1); softplus(x, beta=-3)
    isnan(x); isnan(ends - ends); isinf(ends); isinf(ends - ends); isfinite(ends); isfinite(ends - ends); isnan(empty)
    maximum(x, y); maximum(x, v); maximum(ties, others); maximum(ties, 0); maximum(ends, x)
    minimum(x, y); minimum(1, p); minimum(ties, others); minimum(ends, 0)
    where(b, x, y); where(c, x, 0); where(b, 1.5, v); where(b, x, -inf); where(x > 0, column, v); where(b, ends, x)
    clamp(x, -0.5, 0.5); clamp(x, min=0); clamp(x, max=0); clamp(ties, 0, 1); clamp(x, 1, -1); clamp(ends, -1, 1)
    clamp(x, -p, p); clamp(ties, min=others); clamp(ties, max=others); clamp(x, p, -p)
  products: |
    x @ w; x @ v; v @ w; v @ v; t @ w; t @ u; x @ u; t @ v; matmul(v, u); matmul(unsqueeze(x, 0), u)
    matmul(unsqueeze(t, 1), u); empty @ w; transpose(empty) @ empty; x @ transpose(x)
    einsum("ij,jk->ik", x, w); einsum("bij,bjk->bik", t, u); einsum("bij,bjk->ki", t, u); einsum("ij,ij,j->i", x, y, v)
    einsum("...ij->...j", t); einsum("...j,jk->...k", t, w); einsum("ij,jk", x, w); einsum("ji", x); einsum("i,j->ij", v, v)
    einsum("ii->i", square); einsum("ii", square); einsum("ij->", x); einsum("ij,ij->ij", column, x); einsum(",i->i", s, v)
    einsum("ij,ik->jk", empty, empty)
  reductions: |
    sum(x); sum(x, dim=0); sum(x, -1); sum(t, dim=[0, 2], keepdim=true); sum(x, keepdim=true); sum(s); sum(empty)
    sum(empty, dim=0); sum(empty, dim=1); sum(masked, dim=0)
    mean(x); mean(x, dim=0); mean(t, -1, true); mean(t, dim=[-1, 0]); mean(empty, dim=1); mean(s)
    max(x); max(x, dim=1); max(t, dim=[0, -1], keepdim=true); max(ties); max(ties, dim=1); max(ends, dim=0); max(empty, dim=1)
    min(x); min(x, dim=-2, keepdim=true); min(t, dim=[1, 2]); min(ties); min(ties, dim=1); min(ends)
    prod(x); prod(x, dim=0); prod(t, -1, true); prod(t, dim=[0, 2]); prod(halves); prod(ties); prod(ties, 1); prod(s)
    prod(others, 1); prod(relu(ties) * x, 1); prod(empty); prod(empty, 0); prod(empty, 1); prod(column, 1); prod(ends, 0)
    any(b); any(b, 0); any(b, -1, true); any(ties, 0); any(t > 1, [0, 2]); any(b, []); any(empty); any(empty, 0); any(s)
    all(b); all(b, 0); all(b, -1, true); all(ties, 0); all(t < 1, [0, 2]); all(empty); all(empty, 0); all(ends - ends, 0)
    var(x); var(x, dim=0); var(x, dim=-1, keepdim=true); var(t, dim=[1, 2], correction=0); var(x, correction=2)
    var(x + 1000, dim=1)
    logsumexp(x); logsumexp(x, dim=1); logsumexp(t, dim=[0, -1], keepdim=true); logsumexp(far, 0); logsumexp(masked, 1)
    logsumexp(ends, 0); logsumexp(empty, dim=0); logsumexp(x - inf, 1)
  shapes: |
    reshape(x, [3, 2]); reshape(t, [-1, 4]); reshape(transpose(x), [-1]); reshape(s, [1, 1]); reshape(empty, [3, 0, 2])
    transpose(x); transpose(t, 0, 2); transpose(t, a=-1, b=0); transpose(x, 1, 1); transpose(empty)
    permute(t, [2, 0, 1]); permute(t, [-2, -1, 0]); unsqueeze(x, 1); unsqueeze(v, -1); unsqueeze(s, 0)
    squeeze(column, 1); squeeze(column, -1); squeeze(x, 0); squeeze(unsqueeze(column, 0))
    concat([x, y]); concat([x, column, x], dim=-1); concat([empty, x]); concat([v]); stack([x, y]); stack([v, v], dim=-1)
    stack([s, s]); stack([empty, empty], dim=1)
    pad(x, 1, 2, 1); pad(x, -2, 0, 1); pad(x, 1, -1, 2); pad(x, 1, -1, -1); pad(empty, 0, 1, 1)
    narrow(x, 1, 1, 2); narrow(t, -1, -2, 1); narrow(x, 0, 1, 0); select(t, 0, 1); select(x, -1, -1); select(v, 0, 2)
    x / shape(x, 0); x * shape(x, -1); reshape(w, shape(x))
    zeros([2, 3]); zeros([0]); zeros([2], dtype=i32); ones([2, 1]); ones([]); ones([2], dtype=bool); eye(3); eye(0)
    eye(2, dtype=i64); arange(4); arange(0); arange(3, dtype=f64); zeros_like(x); zeros_like(k); zeros_like(k, dtype=f64)
  rearranging: |
    split(t, 2, -1)[0]; split(t, 2, dim=2)[-1]; split(x, 5)[0]; split(halves, [1, 0, 5])[1]; split(halves, [1, 0, 5])[2]
    split(empty, 2)[0]; zeros([len(split(halves, 4))]); zeros([len(split(empty, 0))]); concat(split(halves, 1))
    chunk(x, 2, 1)[0]; chunk(x, 2, dim=-1)[1]; chunk(halves, 4)[-1]; zeros([len(chunk(halves, 4))])
    zeros([len(chunk(v, 5))]); zeros([len(chunk(empty, 3))])
    flip(x, [0]); flip(t, [-1, 0]); flip(x, []); flip(empty, [0, 1]); flip(s, [0]); flip(b, [1])
    roll(x, 1, 1); roll(x, -4, -1); roll(t, [1, 5], [0, 2]); roll(x, 2); roll(x, 3, 1); roll(empty, 1, 0); roll(s, 1); roll(b, 1)
    repeat_interleave(x, 2, dim=0); repeat_interleave(x, 2, -1); repeat_interleave(x, 2); repeat_interleave(x, 1, 0)
    repeat_interleave(x, 0, 1); repeat_interleave(s, 3); repeat_interleave(empty, 2, 1); repeat_interleave(b, 2, 0)
    repeat_interleave(x, ids, 0, output_size=2); repeat_interleave(v, 2 - arange(3), output_size=3)
    repeat_interleave(x, arange(3), 1, output_size=3); repeat_interleave(x, narrow(ids, 0, 0, 1), 0, output_size=4)
  convolution: |
    conv2d(image, filters); conv2d(image, filters, bias); conv2d(narrow(images, 1, 1, 2), filters, bias)
    conv2d(image, filters, stride=2, padding=1); conv2d(image, filters, bias, [2, 1], [0, 1]); conv2d(image, filters, padding=valid)
    conv2d(narrow(image, 1, 0, 2), filters, padding=same); conv2d(narrow(image, 1, 0, 2), filters, padding=same, dilation=[3, 2])
    conv2d(image, filters, dilation=[2, 1]); conv2d(image, filters, padding=3, stride=[4, 5], dilation=2)
    conv2d(images, filters, groups=2); conv2d(images, filters, bias, stride=[2, 3], padding=[0, 1], groups=2)
    conv2d(image, reshape(filters, [4, 1, 2, 3]), groups=2); conv2d(image, narrow(filters, 1, 0, 1), bias, groups=2)
    conv2d(t, reshape(column, [1, 2, 1, 1])); conv2d(t, reshape(column, [2, 1, 1, 1]), bias, groups=2)
    conv2d(t, reshape(column, [1, 2, 1, 1]), stride=2); conv2d(narrow(images, 0, 0, 0), filters, groups=2)
  spellings: |
    b & c; b | c; ~b; b & true; (x > 0) & ~(y > 0) | c; x.T; t.mT; x @ y.T
    x[1]; x[-1, -2]; x[:, 1:]; x[:, ::2]; t[..., 1::2]; t[1, None, :, -2:]; t[None, ..., None, 0]; s[None]; s[...]
    x[-9:9]; x[2:]; x[1:0]; v[::7]; v[-1:]; empty[:, ::2]; empty[1:]; k[:, ::2]; b[1, 1:]; ends[:, ::2]
  networks: |
    softmax(x); softmax(t, dim=1); softmax(x, -2); softmax(far); softmax(masked); softmax(ties); softmax(empty)
    log_softmax(x); log_softmax(t, dim=0); log_softmax(far); log_softmax(masked); log_softmax(empty)
    layer_norm(t); layer_norm(x, eps=0.1); layer_norm(column); layer_norm(x + 100); layer_norm(empty)
    rms_norm(t); rms_norm(x, eps=0.1); rms_norm(0 * v); rms_norm(empty)
    embedding(ids, w); embedding(cols, w); embedding(no_ids, w); embedding(cast(ids, i32), w)
    cross_entropy(x, ids); cross_entropy(t, cols); cross_entropy(v, select(ids, 0, 0)); cross_entropy(300 * x, ids)
    cross_entropy(x, softmax(y)); cross_entropy(masked, ids); one_hot(ids, 3); one_hot(cols, 4); one_hot(no_ids, 2)
    cross_entropy(t, cols, reduction=sum); cross_entropy(t, cols, reduction=none); cross_entropy(x, softmax(y), reduction=none)
    cross_entropy(t, skipped, ignore_index=-100); cross_entropy(t, cols, ignore_index=2); cross_entropy(t, cols, ignore_index=0)
    cross_entropy(t, skipped, ignore_index=-100, reduction=none); cross_entropy(t, skipped, ignore_index=-100, reduction=sum)
    cross_entropy(x, select(skipped, 0, 1), ignore_index=-100, reduction=sum); cross_entropy(empty, no_ids, reduction=sum)
    cross_entropy(v, select(ids, 0, 0), ignore_index=1, reduction=none); cross_entropy(masked, 2 * ids - 2, ignore_index=-2)
  attention: |
    attention(x, y, p); attention(x, square, w); attention(x, square, w, causal=true); attention(square, x, y, causal=true)
    attention(t, t, t, causal=true, scale=2); attention(t, square, u, scale=-0.5); attention(t, x, y, scale=0)
    attention(heads, keys, u); attention(heads, keys, u, causal=true); attention(heads, keys, u, mask=b)
    attention(heads, unsqueeze(w, 0), unsqueeze(w * w, 0), mask=unsqueeze(c, 0)); attention(30 * x, 30 * square, w)
    attention(x, square, w, mask=y); attention(x, square, w, mask=detach(masked)); attention(empty, square, w)
    attention(x, square, w, mask=b * (unsqueeze(ids, 1) > 0)); attention(x, empty, empty)
  selection: |
    topk(x, 2)[0]; topk(x, 2)[1]; topk(t, 1, dim=0)[0]; topk(t, 2, dim=-2)[1]; topk(x, 0)[0]; topk(ends, 3)[0]
    topk(detach(ties), 2)[0]; topk(empty, 2)[1]
    argmax(x, 1); argmax(t, dim=-3); argmax(t); argmax(x, 0, keepdim=true); argmax(ties, 1); argmax(ties); argmax(ends, 1)
    argmax(x - inf, 1); argmax(empty, 1)
    cumsum(x, 1); cumsum(t, dim=-3); cumsum(empty, 0); cumsum(masked, 1)
    take_along_dim(x, cols, 1); take_along_dim(w, cols, 0); take_along_dim(t, unsqueeze(cols, 0), -1)
    take_along_dim(unsqueeze(v, 0), cols, 1); take_along_dim(v, no_ids, 0)
    index_add(square, 0, ids, x); index_add(x, -1, select(cols, 0, 0), y @ w); index_add(x, 0, no_ids, empty)
    tril(square); tril(x); tril(w, 1); tril(t, -1); tril(x, diagonal=-5); tril(ends); tril(empty)
    triu(square); triu(x); triu(w, -1); triu(t, 1); triu(x, diagonal=5); triu(ends); triu(empty)
    sort(x)[0]; sort(x)[1]; sort(t, 0, true)[0]; sort(t, dim=-2, descending=true)[1]; sort(ties)[0]; sort(ends)[0]; sort(s)[0]
    argsort(ties); argsort(ties, descending=true); argsort(ties, 0, stable=true); argsort(empty); argsort(empty, 0); argsort(s)
    argsort(ends - ends); argsort(ends - ends, descending=true); argsort(ends + abs(ends)); argsort(0 * halves)
    bincount(ids, 4); bincount(reshape(cols, [-1]), 3); bincount(no_ids, 2); bincount(abs(n) // 2, 4, weights=detach(v))
  types: |
    k + n; k - 1; k * n; -k; k // n; k // -2; k % n; k % -4; k ** 3; 2 ** abs(k); k / n; k / 4; k * 0.5; k + x; k ** 0.0
    n ** -1.0; x ** n; k // 2.5; k % 2.5; k < n; k >= x; k == 3.0; k > 2.5
    k32 + k32; k32 + n; k32 * 2; k32 * sum(n); k8 + k8; k8 * 3; -k8; abs(k8); k8 + k32; k8 / 2; k8 // 3
    byte + byte; byte - 5; -byte; byte * n; byte + k32; byte > 100; byte * 0.5
    b + c; b * c; b + 1; b * 2.5; b * x; b + k8; b == c; b < c; b / 2; b + true
    exp(k); sqrt(abs(k)); rsqrt(abs(n)); log(abs(n)); sin(k); cos(b); tanh(k); sigmoid(k); abs(k); sign(k); round(k); relu(k)
    maximum(k, n); maximum(k, 0.5); minimum(k, x); minimum(k8, k32); maximum(b, c); clamp(k, -2, 4); clamp(k, max=2.5)
    where(b, k, n); where(b, k, 0.5); where(b, 1, 0); where(b, k8, x); where(b, b, c)
    cast(3 * x, i64); cast(halves, i32); cast(k32, i8); cast(k, u8); cast(ties, bool); cast(k, bool); cast(b, f64)
    cast(k, like=x); cast(halves, like=k8); cast(byte, i8); cast(x, f64); cast(2, f64)
    k @ n; k @ transpose(k); k8 @ k8; einsum("ij,j->i", k, n)
    sum(k); sum(b, dim=0); sum(byte); sum(k32 * c); max(k, dim=1); min(k8); max(b, dim=0); min(b); logsumexp(k, 1)
    cumsum(k, 1); cumsum(b, -1); cumsum(byte, 0); argmax(k, 0); topk(k, 2)[0]; topk(k8, 2)[1]; tril(k); tril(b)
    concat([k, x]); concat([k8, k32]); stack([c, n]); pad(b, 0, 1, 0); take_along_dim(k, cols, 1); transpose(b)
    index_add(k, 0, select(cols, 0, 1), k); embedding(ids, transpose(k))
    floor(k); ceil(k8); floor(k / 2); erf(k); reciprocal(n); isnan(k); isinf(k32); isfinite(k8); isfinite(b); isinf(b)
    prod(k); prod(n); prod(k8); prod(b, 0); prod(no_ids); any(k, 0); all(k, 1); any(byte); all(byte); triu(k); triu(b)
    sort(k8)[0]; argsort(k8); sort(byte, descending=true)[0]; sort(b)[0]; argsort(b); bincount(cast(ids, u8), 3)
    conv2d(unsqueeze(k, 0), reshape(cols, [1, 1, 2, 2]))

# These run in f32, bf16 and f16.
narrow_floats: |
  x + v; x * p; x / p; p ** 2; k * 0.3; k / n; k + x; exp(x); log(p); rsqrt(p); tanh(x); sigmoid(x); silu(x); gelu(x)
  gelu(x, approximate=tanh); x @ w; sum(t, dim=0); mean(x); var(x, dim=1); logsumexp(x, 1); cumsum(x, 1); softmax(x)
  log_softmax(x); layer_norm(x); rms_norm(x); cross_entropy(x, ids); cast(cast(x, f64) / 3, like=x); sum(ones([3000]))
  attention(heads, keys, u, causal=true); erf(x); softplus(x, beta=2); reciprocal(p); floor(halves); prod(x, 1); sort(x)[0]
  conv2d(image, filters, bias, stride=2, padding=1); cross_entropy(t, skipped, ignore_index=-100)

# The library's optimizers, and the options to try beside the defaults.
optimizers:
  - [sgd, {lr: 0.1}]
  - [sgd, {lr: 0.1, momentum: 0}]
  - [sgd, {lr: 0.05, momentum: 0.5}]
  - [adam, {lr: 0.1}]
  - [adam, {lr: 0.05, beta1: 0.8, beta2: 0.9, eps: 0.001}]
  - [adamw, {lr: 0.1}]
  - [adamw, {lr: 0.05, beta1: 0.8, beta2: 0.9, eps: 0.001, weight_decay: 0.3}]
