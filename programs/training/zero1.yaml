# ZeRO-1: data parallel, but each rank keeps Adam's state for its own block of each weight only. It updates that
# block. The all_reduce of ddp.yaml is split into its two halves, with the update between them: the traffic is the
# same, and `m` and `v` take 1/N of the memory.
mesh: {dp: 4}
# Steps, batch, sequence, vocabulary, layers, width, heads, a head's width, the MLP's width.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: sharded(1)}
  embed: {shape: [V, D], placement: replicated}
  position: {shape: [S, D], placement: replicated}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25, placement: replicated}
  wo: {shape: [L, H, K, D], std: 0.25, placement: replicated}
  w1: {shape: [L, D, F], std: 0.25, placement: replicated}
  w2: {shape: [L, F, D], std: 0.25, placement: replicated}
  head: {shape: [D, V], std: 0.25, placement: replicated}
functions:
  attention(x, wqkv, wo):
    - qkv: einsum("bsd,cdhk->cbhsk", x, wqkv)
    - scores: select(qkv, 0, 0) @ transpose(select(qkv, 0, 1)) / sqrt(K)
    - shares: softmax(where(tril(ones([S, S])) > 0, scores, -inf))
    - return: einsum("bhsk,hkd->bsd", shares @ select(qkv, 0, 2), wo)
  layer(x, wqkv, wo, w1, w2):
    - x: x + attention(layer_norm(x), wqkv, wo)
    - return: x + gelu(layer_norm(x) @ w1) @ w2
  # The task is to name the token before each token.
  loss_of(logits, ids):
    - return: cross_entropy(logits, pad(ids, 1, 1, -1))
  # Adam on each weight of a list. `m` and `v` come out placed like the gradients.
  update(weights, grads, m, v, step):
    - new_weights, new_m, new_v: [[], [], []]
    - repeat: len(weights)
      as: i
      steps:
        - wi, mi, vi: adam(weights[i], grads[i], m[i], v[i], step, lr=0.02)
        - new_weights: new_weights + [wi]
        - new_m: new_m + [mi]
        - new_v: new_v + [vi]
    - return: new_weights, new_m, new_v
steps:
  - weights: [embed, position, wqkv, wo, w1, w2, head]
  - m: [0, 0, 0, 0, 0, 0, 0]
  - v: m
  - repeat: STEPS
    as: step
    steps:
      - embed, position, wqkv, wo, w1, w2, head: weights
      - ids: select(tokens, 0, step)
      - x: embedding(ids, embed) + position
      - repeat: L
        as: l
        steps:
          - x: layer(x, select(wqkv, 0, l), select(wo, 0, l), select(w1, 0, l), select(w2, 0, l))
      - loss: loss_of(layer_norm(x) @ head, ids)
      # Each rank gets the summed gradient of its own block.
      - grads: reduce_scatter(grad(loss, weights), dim=-1)
      # The weights are replicated, so this `shard` only cuts: it sends nothing.
      - blocks, m, v: update(shard(weights, dim=-1), grads, m, v, step + 1)
      - weights: all_gather(blocks)
  - loss: all_reduce(loss)    # only to report it: the gradients did not need the sum
outputs: [loss, weights]
