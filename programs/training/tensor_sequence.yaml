# Tensor plus sequence parallel, as in Megatron-LM. All ranks work on the same batch. Each holds some of the heads
# and some of the MLP's columns; between those two blocks, it holds some of the positions.
mesh: {tp: 2}
# Steps, batch, sequence, vocabulary, layers, width, heads, a head's width, the MLP's width.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: replicated}
  embed: {shape: [V, D], placement: replicated}
  position: {shape: [S, D], placement: sharded(0)}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25, placement: sharded(3)}
  wo: {shape: [L, H, K, D], std: 0.25, placement: sharded(1)}
  w1: {shape: [L, D, F], std: 0.25, placement: sharded(2)}
  w2: {shape: [L, F, D], std: 0.25, placement: sharded(1)}
  head: {shape: [D, V], std: 0.25, placement: replicated}
functions:
  attention(x, wqkv, wo):
    - qkv: einsum("bsd,cdhk->cbhsk", x, wqkv)
    - scores: select(qkv, 0, 0) @ transpose(select(qkv, 0, 1)) / sqrt(K)
    - shares: softmax(where(tril(ones([S, S])) > 0, scores, -inf))
    - return: einsum("bhsk,hkd->bsd", shares @ select(qkv, 0, 2), wo)
  # `x` is sharded by position. Attention on a rank's own heads, and the MLP on its own columns, need all positions
  # and give a term of a sum: all_gather goes before each, and reduce_scatter after. Backward, the two change places.
  layer(x, wqkv, wo, w1, w2):
    - h: all_gather(layer_norm(x))
    - x: x + reduce_scatter(attention(h, wqkv, wo), dim=1)
    - h: all_gather(layer_norm(x))
    - return: x + reduce_scatter(gelu(h @ w1) @ w2, dim=1)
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
      # `embed` and `head` are replicated, but each rank uses them on its own positions. So their gradients are
      # partial, and `sync_grad` sums them in the backward pass. Forgetting that is the classic bug of this scheme.
      - embed, head: sync_grad(embed, head)
      - x: embedding(ids, embed) + position
      - repeat: L
        as: l
        steps:
          - x: layer(x, select(wqkv, 0, l), select(wo, 0, l), select(w1, 0, l), select(w2, 0, l))
      - loss: loss_of(layer_norm(x) @ head, ids)
      - grads: grad(loss, weights)
      - weights, m, v: update(weights, grads, m, v, step + 1)
  - loss: all_reduce(loss)    # only to report it: the gradients did not need the sum
outputs: [loss, weights]
