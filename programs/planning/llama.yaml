description: >
  Plan a training step of a large Llama.
  The model uses tensor and sequence parallelism over tp, a 1F1B pipeline
  (lesson 40) over pp, and mixed-precision Adam whose state is sharded over dp.
  The global batch is the same on every mesh. With large=1 the model has the
  sizes of Llama 2 70B. To find the fastest meshes of 512 GPUs, run
  spmdrun plan llama.yaml --set large=1 --dtype bf16 --search 512
mesh: {dp: 2, pp: 2, tp: 2}
params:
  large: 0
  layers: 80 if large else 2
  batch: 4096 if large else 24  # sequences in a step, over all ranks
  micro: 1                      # sequences in one rank's micro-batch
  # Each stage holds this many chunks of the model. More than 1 gives an
  # interleaved pipeline (lesson 41).
  chunks: 1
  recomputes: 1                 # 1 recomputes each layer, and 0 does not
  S: 4096 if large else 4       # sequence length
  G: 8 if large else 2          # key and value heads
  R: 8 if large else 2          # query heads for each key and value head
  K: 128 if large else 2        # width of a head
  F: 28672 if large else 12
  V: 32000 if large else 10
  D: G * R * K
  B: micro * size(dp)
  M: batch // B                 # micro-batches
  P: size(pp)
  L: layers // (P * chunks)     # layers in each chunk
inputs:
  tokens: {shape: [M, B, S], init: randint, high: V, placement: {dp: sharded(1), pp: on(0)}}
  labels: {shape: [M, B, S], init: randint, high: V, placement: {dp: sharded(1), pp: on(P - 1)}}
  table: {shape: [V, D], placement: {pp: on(0), tp: sharded(0)}}
  head:
    fields:
      gain: {shape: [D], init: ones, placement: {pp: on(P - 1)}}
      out: {shape: [D, V], std: D ** -0.5, placement: {pp: on(P - 1), tp: sharded(1)}}
  # Entry p along the first dimension of each weight belongs to stage p.
  blocks:
    count: chunks * L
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
  # The loss is computed without gathering the logits, as in lesson 28.
  loss_of(x, labels, head):
    - logits: cast(all_gather(rms_norm(x) * head.gain, axis=tp) @ head.out, f32)
    - z: logits - all_reduce(max(detach(logits), dim=-1, keepdim=true), op=max, axis=tp)
    - return: mean(log(all_reduce(sum(exp(z), dim=-1), axis=tp))
        - all_reduce(sum(where(arange(V) == labels[..., None], z, 0), dim=-1), axis=tp)) / M
  # The state is a master copy of the weight in f32 and Adam's two moments. All
  # three are sharded over dp.
  adam_state(w):
    - master: cast(shard(w, axis=dp), f32)
    - return: master, zeros_like(master), zeros_like(master)
  updated(w, g, master, m, v):
    - g: cast(all_reduce(g, axis=partial_axes(g)), f32)
    - return: cast(adam(master, g, m, v, step=1, lr=0.001, eps=0.001)[0], like=w)
steps:
  - assert: layers % (P * chunks) == 0
    message: each chunk needs the same number of whole layers, so pp times `chunks` has to divide `layers`
  - assert: G % size(tp) == 0
    message: each rank needs whole key and value heads, so tp has to divide `G`
  - assert: batch % B == 0
    message: the micro-batches have to make up the batch, so dp times `micro` has to divide `batch`
  - angle: reshape(arange(S), [S, 1, 1, 1]) * 10000.0 ** (-2.0 * arange(K // 2) / K)
  - fixed: record(cos=cos(angle), sin=sin(angle), causal=tril(ones([S, S])) > 0)
  # The list `weights` has a group of weights for each stage, followed by the
  # embedding and the head.
  - weights: []
  - {repeat: P, as: p, steps: [weights: "weights + [map(select, blocks, dim=0, index=p)]"]}
  - weights: weights + [table, head]
  - master, m, v: map(adam_state, weights)
  - totals, loss, result: 0, 0, []
  - repeat: M
    as: i
    schedule: 1f1b
    steps:
      - x: reduce_scatter(embedding(tokens[i], table), dim=1, axis=tp)
      - repeat: chunks * P
        as: s
        steps:
          - x: send(x, to=s % P, axis=pp)
          - repeat: L
            as: l
            steps:
              - w: weights[s % P][s // P * L + l]
              - x: recompute(layer(x, w, fixed)) if recomputes else layer(x, w, fixed)
      - share: loss_of(x, labels[i], head)
      - loss, totals: loss + share, map('+', totals, grad(share, weights))
  - repeat: P + 2
    as: p
    steps:
      - g: reduce_scatter(totals[p], axis=dp, bucket_mb=256)
      - result: result + leaves(all_gather(map(updated, weights[p], g, master[p], m[p], v[p]), axis=dp, bucket_mb=256))
  - loss: all_reduce(loss, axis=dp)
outputs: [loss, result]
