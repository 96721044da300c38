description: >
  Plan a Llama 3.1 step as in torchtitan.
  The model uses FSDP over dp, tensor and sequence parallelism over tp, and
  AdamW. The weights are stored in f32 and gathered in bf16. `model` chooses a
  size in billions of parameters. For example, run
  spmdrun plan torchtitan.yaml --set model=8 --mesh dp=8,tp=1 --hardware
  h100-500w --tokens 131072
mesh: {dp: 2, tp: 2}
dtype: bf16
params:
  # Choose 8, 70 or 405. The default, 0, is small enough to verify.
  model: 0
  # With 1, the backward pass recomputes each whole layer. With 0, it recomputes
  # only every second matrix product, as selective checkpointing does.
  full: 0
  local_batch: 2                # sequences for each dp rank
  run: 1 if model == 8 else 2 if model == 70 else 3 if model == 405 else 0
  layers: "[2, 32, 80, 126][run]"
  H: "[4, 32, 64, 128][run]"    # query heads
  F: "[12, 14336, 28672, 53248][run]"
  G: 8 if model else 2          # key and value heads
  K: 128 if model else 2        # width of a head
  S: 8192 if model else 4
  V: 128256 if model else 10
  D: H * K
  B: local_batch * size(dp)
x-weights: &weights
  table: {shape: [V, D], placement: {tp: sharded(0), dp: sharded(0)}}
  head:
    fields:
      gain: {shape: [D], placement: {dp: sharded(0)}}
      out: {shape: [D, V], placement: {dp: sharded(0), tp: sharded(1)}}
  blocks:
    count: layers
    placement: {dp: sharded(0), tp: sharded(1)}
    fields:
      attention_gain: {shape: [D], placement: {dp: sharded(0)}}
      q: {shape: [D, D]}
      k: {shape: [D, G * K]}
      v: {shape: [D, G * K]}
      out: {shape: [D, D], placement: {tp: sharded(0), dp: sharded(0)}}
      mlp_gain: {shape: [D], placement: {dp: sharded(0)}}
      gate: {shape: [D, F]}
      up: {shape: [D, F]}
      down: {shape: [F, D], placement: {tp: sharded(0), dp: sharded(0)}}
inputs:
  tokens: {shape: [B, S], init: randint, high: V, placement: {dp: sharded(0)}}
  labels: {shape: [B, S], init: randint, high: V, placement: {dp: sharded(0)}}
  weights: {dtype: f32, std: D ** -0.5, fields: *weights}
  m: {dtype: f32, init: zeros, fields: *weights}
  v: {dtype: f32, init: zeros, fields: *weights}
functions:
  # If --dtype gives another type, the gather uses that type instead of bf16.
  gather_in_bf16(w):
    - w: map(cast, w, like=ones([1]))
    - return: all_gather(w, axis=dp)
  # The backward pass gathers the weights again, and then sums their gradients
  # with a reduce_scatter.
  unshard(w):
    - return: recompute(gather_in_bf16(w))
  norm(x, gain):
    - return: all_gather(rms_norm(x) * (1 + gain), axis=tp)
  heads(t):
    - return: permute(reshape(t, [B, S, -1, K]), [0, 2, 1, 3])
  rope(t, turn):
    - a, b: t[..., :K // 2], t[..., K // 2:]
    - return: concat([a * turn.cos - b * turn.sin, b * turn.cos + a * turn.sin], dim=-1)
  # Selective checkpointing recomputes these two parts of a layer. It keeps the
  # results of the attention and of the other matrix products.
  norm_and_keys(x, w):
    - h: norm(x, w.attention_gain)
    - return: h, h @ w.k
  after_attention(x, a, w):
    - x: x + reduce_scatter(reshape(permute(a, [0, 2, 1, 3]), [B, S, D]) @ w.out, dim=1, axis=tp)
    - return: x, norm(x, w.mlp_gain)
  layer(x, w, turn):
    - h, k: recompute(norm_and_keys(x, w))
    - a: attention(rope(heads(h @ w.q), turn), rope(heads(k), turn), heads(h @ w.v), causal=true)
    - x, h: recompute(after_attention(x, a, w))
    - gate: h @ w.gate
    - return: x + reduce_scatter(recompute(silu(gate) * (h @ w.up)) @ w.down, dim=1, axis=tp)
steps:
  - assert: G % size(tp) == 0
    message: tp has to divide the key and value heads
  - angle: reshape(arange(S), [S, 1]) * 500000.0 ** (-2.0 * arange(K // 2) / K)
  - turn: record(cos=cos(angle), sin=sin(angle))
  - x: reduce_scatter(embedding(tokens, unshard(weights.table)), dim=1, axis=tp)
  - repeat: layers
    as: l
    steps:
      - w: unshard(weights.blocks[l])
      - x: recompute(layer(x, w, turn)) if full else layer(x, w, turn)
  - w: unshard(weights.head)
  - logits: cast(norm(x, w.gain) @ w.out, f32)
  - if: size(tp) == 1
    steps:
      - losses: -take_along_dim(log_softmax(all_gather(logits, axis=tp)), labels[..., None], -1)
    else:                       # The logits stay sharded, as in lesson 28.
      - z: logits - all_reduce(max(detach(logits), dim=-1, keepdim=true), op=max, axis=tp)
      - total, picked: all_reduce(sum(exp(z), dim=-1), sum(where(arange(V) == labels[..., None], z, 0), dim=-1), axis=tp)
      - losses: log(total) - picked
  - g: grad(mean(losses), weights)
  - g: clip_by_global_norm(all_reduce(g, axis=partial_axes(g)), 1.0)
  - weights, m, v: map(adamw, weights, g, m, v, step=1, lr=0.001, eps=0.01)
  - loss: all_reduce(mean(losses), axis=dp)
outputs: [loss, weights, m, v]
