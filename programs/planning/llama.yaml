description: >
  One training step of a Llama-shaped model. It has tensor and sequence parallelism over tp, a GPipe schedule with
  recomputation over pp, and mixed-precision Adam with its state sharded over dp. With large=1 it has the sizes of
  Llama 2 70B: spmdrun plan llama.yaml --set large=1 --dtype bf16 --mesh dp=128,pp=16,tp=8
mesh: {dp: 2, pp: 2, tp: 2}
params:
  large: 0
  layers: 80 if large else 2
  M: 32 if large else 3         # micro-batches, of one sequence for each dp rank
  S: 4096 if large else 4       # sequence length
  G: 8 if large else 2          # key and value heads
  R: 8 if large else 2          # query heads for each of those
  K: 128 if large else 2        # width of a head
  F: 28672 if large else 12
  V: 32000 if large else 10
  D: G * R * K
  B: size(dp)
  P: size(pp)
  L: layers // P                # in each stage
inputs:
  tokens: {shape: [M, B, S], init: randint, high: V, placement: {dp: sharded(1), pp: on(0)}}
  labels: {shape: [P, M, B, S], init: randint, high: V, placement: {dp: sharded(2), pp: sharded(0)}}
  table: {shape: [V, D], placement: {pp: on(0), tp: sharded(0)}}
  # From here on, entry p along the first dimension belongs to stage p. Only the last stage's head is used.
  head_gains: {shape: [P, D], init: ones, placement: {pp: sharded(0)}}
  heads: {shape: [P, D, V], std: D ** -0.5, placement: {pp: sharded(0), tp: sharded(2)}}
  blocks:
    count: L
    std: D ** -0.5
    placement: {pp: sharded(0), tp: sharded(2)}
    fields:
      attention_gain: {shape: [P, D], init: ones, placement: {pp: sharded(0)}}
      q: {shape: [P, D, D]}
      k: {shape: [P, D, G * K]}
      v: {shape: [P, D, G * K]}
      out: {shape: [P, D, D], placement: {pp: sharded(0), tp: sharded(1)}}
      mlp_gain: {shape: [P, D], init: ones, placement: {pp: sharded(0)}}
      gate: {shape: [P, D, F]}
      up: {shape: [P, D, F]}
      down: {shape: [P, F, D], std: F ** -0.5, placement: {pp: sharded(0), tp: sharded(1)}}
functions:
  rope(t, fixed):
    - a, b: t[..., :K // 2], t[..., K // 2:]
    - return: concat([a * fixed.cos - b * fixed.sin, b * fixed.cos + a * fixed.sin], dim=-1)
  layer(x, w, fixed):
    - h: all_gather(rms_norm(x) * w.attention_gain, axis=tp)
    - q: rope(reshape(h @ w.q, [B, S, G, R, K]), fixed)
    - k: squeeze(rope(reshape(h @ w.k, [B, S, G, 1, K]), fixed), 3)
    - v: reshape(h @ w.v, [B, S, G, K])
    - p: softmax(where(fixed.causal, einsum("bqgrk,btgk->bgrqt", q / sqrt(K), k), -inf))
    - x: x + reduce_scatter(reshape(einsum("bgrqt,btgk->bqgrk", p, v), [B, S, D]) @ w.out, dim=1, axis=tp)
    - h: all_gather(rms_norm(x) * w.mlp_gain, axis=tp)
    - return: x + reduce_scatter((silu(h @ w.gate) * (h @ w.up)) @ w.down, dim=1, axis=tp)
  stage(x, blocks, fixed):
    - {repeat: L, as: l, steps: [x: "layer(x, blocks[l], fixed)"]}
    - return: x
  embed(ids, table):
    - return: reduce_scatter(embedding(ids, table), dim=1, axis=tp)
  loss_of(x, labels, head):     # the vocabulary stays sharded
    - logits: cast(all_gather(rms_norm(x) * head.gain, axis=tp) @ head.out, f32)
    - z: logits - all_reduce(max(detach(logits), dim=-1, keepdim=true), op=max, axis=tp)
    - return: mean(log(all_reduce(sum(exp(z), dim=-1), axis=tp))
        - all_reduce(sum(z * cast(one_hot(labels, V), f32), dim=-1), axis=tp)) / M
  adam_state(w):                # a master copy in f32 and two moments, each cut over dp
    - master: cast(shard(w, axis=dp), f32)
    - return: master, zeros_like(master), zeros_like(master)
  updated(w, g, master, m, v):
    - g: cast(all_reduce(g, axis=partial_axes(g)), f32)
    - return: cast(adam(master, g, m, v, step=1, lr=0.001, eps=0.001)[0], like=w)
steps:
  - assert: layers % size(pp) == 0
    message: each stage needs the same number of whole layers, so choose a pp that divides `layers`
  - angle: reshape(arange(S), [S, 1, 1, 1]) * 10000.0 ** (-2.0 * arange(K // 2) / K)
  - fixed: record(cos=cos(angle), sin=sin(angle), causal=tril(ones([S, S])) > 0)
  # The weights come in groups: one for each stage, then the embedding and the head.
  - weights, labels: "[], labels[-1]"
  - {repeat: P, as: p, steps: [weights: "weights + [map(select, blocks, dim=0, index=p)]"]}
  - weights: weights + [table, record(gain=head_gains[-1], out=heads[-1])]
  - master, m, v: map(adam_state, weights)
  - saved, totals, loss, result: "[0] * (P + 1), [0] * (P + 2), 0, []"
  - repeat: M                   # forward: every stage keeps only its input, for each micro-batch
    as: micro
    steps:
      - is_this: reshape(arange(M), [M, 1, 1, 1]) == micro
      - x, kept: embed(tokens[micro], table), []
      - repeat: P
        as: p
        steps:
          - x: send(x, to=p, axis=pp)
          - kept: kept + [where(is_this, x, saved[p])]
          - x: stage(x, weights[p], fixed)
      - saved: kept + [where(is_this, x, saved[P])]
  - repeat: M                   # backward: every stage runs again, and hands its input's gradient to the one before
    as: micro
    steps:
      - x: detach(saved[P][micro])
      - share: loss_of(x, labels[micro], weights[-1])
      - loss: loss + share
      - dx, dw: grad(share, x, weights[-1])
      - stages, head: "[], map('+', totals[-1], dw)"
      - repeat: P
        as: back
        steps:
          - p: P - 1 - back
          - dx, x: send(dx, to=p, axis=pp), detach(saved[p][micro])
          - dx, dw: grad(sum(stage(x, weights[p], fixed) * detach(dx)), x, weights[p])
          - stages: "[map('+', totals[p], dw)] + stages"
      - totals: stages + [totals[P] + grad(sum(embed(tokens[micro], table) * detach(dx)), table), head]
  - repeat: P + 2
    as: p
    steps:
      - g: reduce_scatter(totals[p], axis=dp, bucket_mb=256)
      - result: result + leaves(all_gather(map(updated, weights[p], g, master[p], m[p], v[p]), axis=dp, bucket_mb=256))
  - loss: all_reduce(loss, axis=dp)
outputs: [loss, result]
