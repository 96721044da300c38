# Data, tensor (with sequence) and pipeline parallel at once, on 8 ranks. Placements are decided axis by axis, so this
# is ddp.yaml, tensor_sequence.yaml and pipeline.yaml laid over each other, with `axis=` on every communication step.
# An axis that a placement leaves out is replicated.
mesh: {dp: 2, tp: 2, pp: 2}
# Steps, batch, sequence, vocabulary, layers, width, heads, a head's width, the MLP's width, micro-batches.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12, M: 2}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: replicated}
  embed: {shape: [V, D], placement: {pp: on(0)}}
  position: {shape: [S, D], placement: {tp: sharded(0), pp: on(0)}}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25, placement: {tp: sharded(3), pp: sharded(0)}}
  wo: {shape: [L, H, K, D], std: 0.25, placement: {tp: sharded(1), pp: sharded(0)}}
  w1: {shape: [L, D, F], std: 0.25, placement: {tp: sharded(2), pp: sharded(0)}}
  w2: {shape: [L, F, D], std: 0.25, placement: {tp: sharded(1), pp: sharded(0)}}
  head: {shape: [D, V], std: 0.25, placement: {pp: on(L - 1)}}
functions:
  attention(x, wqkv, wo):
    - qkv: einsum("bsd,cdhk->cbhsk", x, wqkv)
    - scores: select(qkv, 0, 0) @ transpose(select(qkv, 0, 1)) / sqrt(K)
    - shares: softmax(where(tril(ones([S, S])) > 0, scores, -inf))
    - return: einsum("bhsk,hkd->bsd", shares @ select(qkv, 0, 2), wo)
  # `x` is sharded by position. Attention on a rank's own heads, and the MLP on its own columns, need all positions
  # and give a term of a sum: all_gather goes before each, and reduce_scatter after. Backward, the two change places.
  layer(x, wqkv, wo, w1, w2):
    - h: all_gather(layer_norm(x), axis=tp)
    - x: x + reduce_scatter(attention(h, wqkv, wo), dim=1, axis=tp)
    - h: all_gather(layer_norm(x), axis=tp)
    - return: x + reduce_scatter(gelu(h @ w1) @ w2, dim=1, axis=tp)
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
      # Each tp rank uses these two on its own positions, so their gradients need a sum over tp.
      - embed: sync_grad(embed, axis=tp)
      - head: sync_grad(head, axis=tp)
      - loss: 0
      - repeat: M
        as: micro
        steps:
          - ids: narrow(select(tokens, 0, step), 0, micro * (B // M), B // M)
          - ids: shard(ids, dim=0, axis=dp)
          - x: embedding(ids, embed) + position
          - repeat: L
            as: l
            steps:
              - x: send(x, to=l, axis=pp)
              - x: layer(x, select(wqkv, 0, l), select(wo, 0, l), select(w1, 0, l), select(w2, 0, l))
          - loss: loss + loss_of(layer_norm(x) @ head, ids) / M
      # Once a step, not once a micro-batch.
      - grads: all_reduce(grad(loss, weights), axis=dp)
      - weights, m, v: update(weights, grads, m, v, step + 1)
  - loss: all_reduce(loss, axis=[dp, tp])    # only to report it: the gradients did not need the sum
outputs: [loss, weights]
