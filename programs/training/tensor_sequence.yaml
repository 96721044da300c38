# Tensor plus sequence parallel, as in Megatron-LM. All ranks work on the same batch. Each holds some of the heads
# and some of the MLP's columns; between those two blocks, it holds some of the positions.
import: [transformer.yaml]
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
  # `x` is sharded by position. Attention on a rank's own heads, and the MLP on its own columns, need all positions
  # and give a term of a sum: all_gather goes before each, and reduce_scatter after. Backward, the two change places.
  parallel_layer(x, w):
    - x: x + reduce_scatter(self_attention(all_gather(layer_norm(x)), w), dim=1)
    - return: x + reduce_scatter(mlp(all_gather(layer_norm(x)), w), dim=1)
steps:
  - w, m, v: transformer(embed, position, wqkv, wo, w1, w2, head), 0, 0
  - repeat: STEPS
    as: step
    steps:
      # `embed` and `head` are replicated, but each rank uses them on its own positions. So their gradients are
      # partial, and `sync_grad` sums them in the backward pass. Forgetting that is the classic bug of this scheme.
      - embed, head: sync_grad(w.embed, w.head)
      - ids: tokens[step]
      - x: embedding(ids, embed) + w.position
      - repeat: L
        as: l
        steps:
          - x: parallel_layer(x, weights_of_layer(w, l))
      - loss: loss_of(x, head, ids)
      - w, m, v: map(adam, w, grad(loss, w), m, v, step=step + 1, lr=0.02)
  - loss, weights: all_reduce(loss), leaves(w)    # the sum is only to report it: the gradients did not need it
outputs: [loss, weights]
