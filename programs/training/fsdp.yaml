# Train a transformer with FSDP.
#
# In fully sharded data parallel training (FSDP, or ZeRO stage 3; lesson 30),
# the weights are sharded too. Each weight is gathered just before it is used,
# and freed afterwards.
#
# No step here synchronizes the gradients, because the backward pass of each
# all_gather is a reduce_scatter. Look for those in the output.
import: [transformer.yaml]
mesh: {dp: 4}
# STEPS is the number of training steps, B the batch size, S the sequence length
# and V the vocabulary size. The model has L layers of width D, with H heads of
# width K and an MLP of width F.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: sharded(1)}
  embed: {shape: [V, D], placement: sharded(1)}
  position: {shape: [S, D], placement: sharded(1)}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25, placement: sharded(2)}
  wo: {shape: [L, H, K, D], std: 0.25, placement: sharded(3)}
  w1: {shape: [L, D, F], std: 0.25, placement: sharded(1)}
  w2: {shape: [L, F, D], std: 0.25, placement: sharded(2)}
  head: {shape: [D, V], std: 0.25, placement: sharded(0)}
functions:
  # With `recompute`, the backward pass gathers the weight again. Without it,
  # the whole weight would stay in memory until then.
  whole(w):
    - return: recompute(all_gather(w))
steps:
  - w, m, v: transformer(embed, position, wqkv, wo, w1, w2, head), 0, 0
  - repeat: STEPS
    as: step
    steps:
      - ids: tokens[step]
      - x: embedding(ids, whole(w.embed)) + whole(w.position)
      - repeat: L
        as: l
        steps:
          - x: layer(x, whole(weights_of_layer(w, l)))
      - loss: loss_of(x, whole(w.head), ids)
      # Each gradient is sharded like its weight, and so are m and v.
      - w, m, v: map(adam, w, grad(loss, w), m, v, step=step + 1, lr=0.02)
  # The loss is summed only to report it. The gradients did not need that.
  - loss, weights: all_reduce(loss), leaves(w)
outputs: [loss, weights]
