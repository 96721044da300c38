description: >
  Plan a GPT training step as in Megatron-LM.
  The model uses tensor parallelism, an interleaved 1F1B pipeline (lesson 41)
  and mixed-precision Adam. `model` chooses one of the four runs of Korthikanti
  et al. 2022, by its size in billions of parameters. For example, run
  spmdrun plan megatron.yaml --set model=175 --mesh pp=8,tp=8 --hardware
  a100-unfused --tokens 131072
mesh: {pp: 2, dp: 1, tp: 2}
dtype: f16
params:
  # Choose 22, 175, 530 or 1000. The default, 0, is small enough to verify.
  model: 0
  # With 0, the backward pass recomputes each whole layer. With 1, it recomputes
  # only the attention, and the model also uses sequence parallelism.
  selective: 0
  run: 1 if model == 22 else 2 if model == 175 else 3 if model == 530 else 4 if model == 1000 else 0
  layers: "[4, 48, 96, 105, 128][run]"
  D: "[8, 6144, 12288, 20480, 25600][run]"
  H: "[4, 64, 96, 128, 160][run]"             # heads
  batch: "[4, 4, 64, 280, 512][run]"          # sequences in the global batch
  micro: "[1, 4, 1, 1, 1][run]"               # sequences in a micro-batch
  chunks: "[2, 1, 3, 3, 1][run]"              # model chunks on each stage
  S: 2048 if model else 4
  V: 51200 if model else 12
  # This is the dropout probability. With 0, the attention can be fused.
  drop: 0.1
  P: size(pp)
  L: layers // (P * chunks)     # layers in each chunk
  B: micro * size(dp)
  M: batch // B
  K: D // H
x-weights: &weights
  table: {shape: [V, D], placement: {pp: on(0), tp: sharded(0)}}
  positions: {shape: [S, D], placement: {pp: on(0)}}
  last_norm: {shape: [2, D], placement: {pp: on(P - 1)}}
  # Entry p along the first dimension of each weight belongs to stage p.
  blocks:
    count: chunks * L
    placement: {pp: sharded(0)}
    fields:
      attention_norm: {shape: [P, 2, D]}
      qkv: {shape: [P, D, 3 * D], placement: {pp: sharded(0), tp: sharded(2)}}
      qkv_bias: {shape: [P, 3 * D], placement: {pp: sharded(0), tp: sharded(1)}}
      out: {shape: [P, D, D], placement: {pp: sharded(0), tp: sharded(1)}}
      out_bias: {shape: [P, D]}
      mlp_norm: {shape: [P, 2, D]}
      up: {shape: [P, D, 4 * D], placement: {pp: sharded(0), tp: sharded(2)}}
      up_bias: {shape: [P, 4 * D], placement: {pp: sharded(0), tp: sharded(1)}}
      down: {shape: [P, 4 * D, D], placement: {pp: sharded(0), tp: sharded(1)}}
      down_bias: {shape: [P, D]}
inputs:
  tokens: {shape: [M, B, S], init: randint, high: V, placement: {pp: on(0), dp: sharded(1)}}
  labels: {shape: [M, B, S], init: randint, high: V, placement: {pp: on(P - 1), dp: sharded(1)}}
  master: {dtype: f32, std: D ** -0.5, fields: *weights}
  m: {dtype: f32, init: zeros, fields: *weights}
  v: {dtype: f32, init: zeros, fields: *weights}
functions:
  by_stage(w):
    - stages: []
    - {repeat: P, as: p, steps: [stages: "stages + [map(select, w.blocks, dim=0, index=p)]"]}
    - return: record(table=w.table, positions=w.positions, last_norm=w.last_norm, stages=stages)
  # These are Megatron's operators f and g (lesson 26), which start and end each
  # tensor-parallel part of a layer.
  enter(x, norm):
    - h: layer_norm(x) * (1 + norm[0]) + norm[1]
    - return: recompute(all_gather(h, axis=tp)) if selective else sync_grad(h, axis=tp)
  leave(y):
    - return: reduce_scatter(y, dim=1, axis=tp) if selective else all_reduce(y, axis=tp)
  attend(qkv, causal):
    - scores: einsum("bshk,bthk->bhst", qkv[..., :K], qkv[..., K:2 * K]) / sqrt(K)
    - p: dropout(softmax(where(causal, scores, -inf)), drop)
    - return: reshape(einsum("bhst,bthk->bshk", p, qkv[..., 2 * K:]), [B, S, D])
  layer(x, w, causal):
    - qkv: reshape(enter(x, w.attention_norm) @ w.qkv + w.qkv_bias, [B, S, H, 3 * K])
    - a: recompute(attend(qkv, causal)) if selective else attend(qkv, causal)
    - x: x + dropout(leave(a @ w.out) + w.out_bias, drop)
    - h: gelu(enter(x, w.mlp_norm) @ w.up + w.up_bias, approximate=tanh)
    - return: x + dropout(leave(h @ w.down) + w.down_bias, drop)
  # Each tp rank sends only its own slice of the activations.
  to_stage(x, p):
    - return: send(x, to=p, axis=pp) if selective
        else all_gather(send(shard(x, dim=1, axis=tp), to=p, axis=pp), axis=tp)
  # The loss is computed without gathering the logits, as in lesson 28.
  loss_of(logits, labels):
    - z: logits - all_reduce(max(detach(logits), dim=-1, keepdim=true), op=max, axis=tp)
    - total, picked: all_reduce(sum(exp(z), dim=-1), sum(where(arange(V) == labels[..., None], z, 0), dim=-1), axis=tp)
    - return: mean(log(total) - picked)
  add_in_f32(total, g):
    - return: total + cast(g, f32)
steps:
  - assert: layers % (P * chunks) == 0 and H % size(tp) == 0 and batch % B == 0
    message: pp times `chunks` has to divide `layers`, tp the heads, and dp times `micro` the batch
  - master, m, v: by_stage(master), by_stage(m), by_stage(v)
  - causal: tril(ones([S, S])) > 0
  - w: map(cast, master, like=ones([1]))
  # The output layer shares the embedding's weight, so the last stage needs a
  # copy of it.
  - head: send(detach(w.table), to=P - 1, axis=pp)
  - loss, totals: 0, 0
  - repeat: M
    as: i
    schedule: 1f1b
    steps:
      - x: dropout(leave(embedding(tokens[i], w.table)) + w.positions, drop)
      - repeat: chunks * P
        as: s
        steps:
          - x: to_stage(x, s % P) if s > 0 and P > 1 else x
          - repeat: L
            as: l
            steps:
              - block: w.stages[s % P][s // P * L + l]
              - x: layer(x, block, causal) if selective else recompute(layer(x, block, causal))
      - share: loss_of(cast(enter(x, w.last_norm) @ head.T, f32), labels[i]) / M
      - loss, totals: loss + share, map(add_in_f32, totals, grad(share, [w, head]))
  - g, d_head: totals
  - g: record(table=g.table + send(d_head, to=0, axis=pp), positions=g.positions, last_norm=g.last_norm, stages=g.stages)
  - g: all_reduce(g, axis=partial_axes(g), bucket_mb=256)
  - master, m, v: map(adam, master, g, m, v, step=1, lr=0.001, eps=0.01)
  - loss: all_reduce(loss, axis=dp)
outputs: [loss, master, m, v]
