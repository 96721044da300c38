# Train with tensor and sequence parallelism.
#
# This is the scheme of Megatron-LM (lessons 26 and 27). All ranks work on the
# same batch. Each rank has some of the attention heads and some of the MLP's
# hidden units. Between the attention and the MLP, each rank holds the
# activations of only some of the positions.
#
# In the output, find an all_gather before each attention and each MLP, and a
# reduce_scatter after it.
import: [transformer.yaml]
mesh: {tp: 2}
# STEPS is the number of training steps, B the batch size, S the sequence length
# and V the vocabulary size. The model has L layers of width D, with H heads of
# width K and an MLP of width F.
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
  # x is sharded by position, but the attention and the MLP need all positions,
  # so an all_gather comes before each. Each gives a partial sum, so a
  # reduce_scatter follows. In the backward pass, the two collectives swap
  # roles.
  parallel_layer(x, w):
    - x: x + reduce_scatter(self_attention(all_gather(layer_norm(x)), w), dim=1)
    - return: x + reduce_scatter(mlp(all_gather(layer_norm(x)), w), dim=1)
steps:
  - w, m, v: transformer(embed, position, wqkv, wo, w1, w2, head), 0, 0
  - repeat: STEPS
    as: step
    steps:
      # `embed` and `head` are replicated, but each rank applies them to its own
      # positions. Their gradients are therefore partial sums, which `sync_grad`
      # adds up in the backward pass. Forgetting this is a common bug (see the
      # pitfall unsynced_norm_gain).
      - embed, head: sync_grad(w.embed, w.head)
      - ids: tokens[step]
      - x: embedding(ids, embed) + w.position
      - repeat: L
        as: l
        steps:
          - x: parallel_layer(x, weights_of_layer(w, l))
      - loss: loss_of(x, head, ids)
      - w, m, v: map(adam, w, grad(loss, w), m, v, step=step + 1, lr=0.02)
  # The loss is summed only to report it. The gradients did not need that.
  - loss, weights: all_reduce(loss), leaves(w)
outputs: [loss, weights]
