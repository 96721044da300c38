description: >
  One training step of a Llama-shaped model. It has tensor and sequence parallelism over tp, a GPipe schedule with
  recomputation over pp, and mixed-precision Adam with its state sharded over dp. With large=1 it has the sizes of
  Llama 2 70B: spmdrun plan llama.yaml --set large=1 --dtype bf16 --mesh dp=128,pp=16,tp=8
mesh: {dp: 2, pp: 2, tp: 2}
params:
  large: 0
  layers: 2 + 78 * large
  M: 3 + 29 * large         # micro-batches, of one sequence for each dp rank
  S: 4 + 4092 * large       # sequence length
  G: 2 + 6 * large          # key and value heads
  R: 2 + 6 * large          # query heads for each of those
  K: 2 + 126 * large        # width of a head
  F: 12 + 28660 * large
  V: 10 + 31990 * large
  D: G * R * K
  B: size(dp)
  P: size(pp)
  L: layers // P            # in each stage, so pp must divide the layers
inputs:
  tokens: {shape: [M, B, S], init: randint, high: V, placement: {dp: sharded(1), pp: on(0)}}
  labels: {shape: [P, M, B, S], init: randint, high: V, placement: {dp: sharded(2), pp: sharded(0)}}
  table: {shape: [V, D], placement: {pp: on(0), tp: sharded(0)}}
  # Entry p along the first dimension belongs to stage p. Only the last stage's head is used.
  heads: {shape: [P, D, V], std: D ** -0.5, placement: {pp: sharded(0), tp: sharded(2)}}
  gains: {count: 2 * L + 1, shape: [P, D], init: ones, placement: {pp: sharded(0)}}
  wq: {count: L, shape: [P, D, D], std: D ** -0.5, placement: {pp: sharded(0), tp: sharded(2)}}
  wkv: {count: 2 * L, shape: [P, D, G * K], std: D ** -0.5, placement: {pp: sharded(0), tp: sharded(2)}}
  wo: {count: L, shape: [P, D, D], std: D ** -0.5, placement: {pp: sharded(0), tp: sharded(1)}}
  wup: {count: 2 * L, shape: [P, D, F], std: D ** -0.5, placement: {pp: sharded(0), tp: sharded(2)}}
  wdown: {count: L, shape: [P, F, D], std: F ** -0.5, placement: {pp: sharded(0), tp: sharded(1)}}
functions:
  of_stage(tensors, p):
    - own: []
    - repeat: len(tensors)
      as: i
      steps:
        - own: own + [select(tensors[i], 0, p)]
    - return: own

  rope(t, fixed):
    - a, b: narrow(t, -1, 0, K // 2), narrow(t, -1, K // 2, K // 2)
    - return: concat([a * fixed[0] - b * fixed[1], b * fixed[0] + a * fixed[1]], dim=-1)

  # A layer's nine weights start at w[i].
  layer(x, w, i, fixed):
    - h: all_gather(rms_norm(x) * w[i], axis=tp)
    - q: rope(reshape(h @ w[i + 1], [B, S, G, R, K]), fixed)
    - k: squeeze(rope(reshape(h @ w[i + 2], [B, S, G, 1, K]), fixed), 3)
    - v: reshape(h @ w[i + 3], [B, S, G, K])
    - p: softmax(where(fixed[2], einsum("bqgrk,btgk->bgrqt", q / sqrt(K), k), -inf))
    - x: x + reduce_scatter(reshape(einsum("bgrqt,btgk->bqgrk", p, v), [B, S, D]) @ w[i + 4], dim=1, axis=tp)
    - h: all_gather(rms_norm(x) * w[i + 5], axis=tp)
    - return: x + reduce_scatter((silu(h @ w[i + 6]) * (h @ w[i + 7])) @ w[i + 8], dim=1, axis=tp)

  stage(x, w, fixed):
    - repeat: L
      as: l
      steps:
        - x: layer(x, w, 9 * l, fixed)
    - return: x

  embed(ids, w):
    - return: reduce_scatter(embedding(ids, w[0]), dim=1, axis=tp)

  # The vocabulary stays sharded.
  loss_of(x, labels, w):
    - logits: cast(all_gather(rms_norm(x) * w[0], axis=tp) @ w[1], f32)
    - z: logits - all_reduce(max(detach(logits), dim=-1, keepdim=true), op=max, axis=tp)
    - return: mean(log(all_reduce(sum(exp(z), dim=-1), axis=tp)) - all_reduce(sum(z * cast(one_hot(labels, V), f32), dim=-1), axis=tp)) / M

  added(totals, terms):
    - sums: []
    - repeat: len(terms)
      as: i
      steps:
        - sums: sums + [totals[i] + terms[i]]
    - return: sums

  # A master copy in f32 and two moments, each cut over dp.
  adam_state(weights):
    - state: []
    - repeat: len(weights)
      as: i
      steps:
        - master: cast(shard(weights[i], axis=dp), f32)
        - state: state + [[master, zeros_like(master), zeros_like(master)]]
    - return: state

  updated(weights, gradients, state):
    - gradients: reduce_scatter(gradients, axis=dp, bucket_mb=256)
    - fresh: []
    - repeat: len(weights)
      as: i
      steps:
        - g: cast(all_reduce(gradients[i], axis=partial_axes(gradients[i])), f32)
        - master, m, v: adam(state[i][0], g, state[i][1], state[i][2], step=1, lr=0.001, eps=0.001)
        - fresh: fresh + [cast(master, like=weights[i])]
    - return: all_gather(fresh, axis=dp, bucket_mb=256)
steps:
  - angle: reshape(arange(S), [S, 1, 1, 1]) * 10000.0 ** (-2.0 * arange(K // 2) / K)
  - fixed: "[cos(angle), sin(angle), tril(ones([S, S])) > 0]"
  - labels: select(labels, 0, P - 1)

  # The weights come in groups: one for each stage, then the embedding, then the head.
  - weights, saved, state, totals: "[], [], [], []"
  - repeat: P
    as: p
    steps:
      - w: []
      - repeat: L
        as: l
        steps:
          - w: w + of_stage([gains[2 * l], wq[l], wkv[2 * l], wkv[2 * l + 1], wo[l], gains[2 * l + 1], wup[2 * l], wup[2 * l + 1], wdown[l]], p)
      - weights: weights + [w]
  - weights: weights + [[table], of_stage([gains[2 * L], heads], P - 1)]
  - repeat: P + 2
    as: p
    steps:
      - state: state + [adam_state(weights[p])]
      - nothing: []
      - repeat: len(weights[p])
        steps:
          - nothing: nothing + [0]
      - totals: totals + [nothing]
      - saved: saved + [0]

  # Forward: every stage keeps only its input, for each micro-batch.
  - repeat: M
    as: m
    steps:
      - is_this: reshape(arange(M), [M, 1, 1, 1]) == m
      - x: embed(select(tokens, 0, m), weights[P])
      - kept: []
      - repeat: P
        as: p
        steps:
          - x: send(x, to=p, axis=pp)
          - kept: kept + [where(is_this, x, saved[p])]
          - x: stage(x, weights[p], fixed)
      - saved: kept + [where(is_this, x, saved[P])]

  # Backward: every stage runs again from its input, and hands that input's gradient to the stage before.
  - loss: 0
  - repeat: M
    as: m
    steps:
      - x: detach(select(saved[P], 0, m))
      - share: loss_of(x, select(labels, 0, m), weights[P + 1])
      - loss: loss + share
      - dx, dw: grad(share, x, weights[P + 1])
      - head: added(totals[P + 1], dw)
      - stages: []
      - repeat: P
        as: back
        steps:
          - p: P - 1 - back
          - dx: send(dx, to=p, axis=pp)
          - x: detach(select(saved[p], 0, m))
          - dx, dw: grad(sum(stage(x, weights[p], fixed) * detach(dx)), x, weights[p])
          - stages: "[added(totals[p], dw)] + stages"
      - dw: grad(sum(embed(select(tokens, 0, m), weights[P]) * detach(dx)), weights[P])
      - totals: stages + [added(totals[P], dw), head]

  - result: []
  - repeat: P + 2
    as: p
    steps:
      - result: result + updated(weights[p], totals[p], state[p])
  - loss: all_reduce(loss, axis=dp)
outputs: [loss, result]
