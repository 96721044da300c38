# Data parallel (DDP). Every rank has all the weights and its own rows of the batch; one all_reduce a step sums the
# gradients. Start here: the other programs in this folder train the same model on the same data, and end with the
# same weights. `--watch loss` shows it learn, and `--ranks 3` shows that the rows need not divide evenly.
mesh: {dp: 4}
# Steps, batch, sequence, vocabulary, layers, width, heads, a head's width, the MLP's width.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: sharded(1)}
  embed: {shape: [V, D]}
  position: {shape: [S, D]}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25}
  wo: {shape: [L, H, K, D], std: 0.25}
  w1: {shape: [L, D, F], std: 0.25}
  w2: {shape: [L, F, D], std: 0.25}
  head: {shape: [D, V], std: 0.25}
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
  # The weights start on rank 0. DDP broadcasts them once, so that all ranks begin alike.
  - weights: replicate([embed, position, wqkv, wo, w1, w2, head])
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
      # The loss is the mean over the whole batch, so each rank has a term of the gradient: sum them, in one bucket.
      - grads: all_reduce(grad(loss, weights))
      - weights, m, v: update(weights, grads, m, v, step + 1)
  - loss: all_reduce(loss)    # only to report it: the gradients did not need the sum
outputs: [loss, weights]
