# Train a transformer with DDP.
#
# In data parallel training (DDP, lesson 17), every rank has all the weights and
# its own rows of the batch. One all_reduce in each step sums the gradients.
#
# Read this program first. The others in this folder train the same model on the
# same data, and end with the same weights. Run with `--watch loss` to see the
# model learn, and with `--ranks 3` to see that the rows need not divide evenly
# among the ranks.
import: [transformer.yaml]
mesh: {dp: 4}
# STEPS is the number of training steps, B the batch size, S the sequence length
# and V the vocabulary size. The model has L layers of width D, with H heads of
# width K and an MLP of width F.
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
steps:
  # The weights start on rank 0. DDP broadcasts them once, so that all ranks
  # start from the same values. m and v are Adam's state.
  - w, m, v: replicate(transformer(embed, position, wqkv, wo, w1, w2, head)), 0, 0
  - repeat: STEPS
    as: step
    steps:
      - loss: model_loss(tokens[step], w)
      # The loss is the mean over the whole batch, so each rank has a partial
      # sum of each gradient. A single all_reduce adds up all of them.
      - grads: all_reduce(grad(loss, w))
      - w, m, v: map(adam, w, grads, m, v, step=step + 1, lr=0.02)
  # The loss is summed only to report it. The gradients did not need that.
  - loss, weights: all_reduce(loss), leaves(w)
outputs: [loss, weights]
