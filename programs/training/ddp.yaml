# Data parallel (DDP). Every rank has all the weights and its own rows of the batch; one all_reduce a step sums the
# gradients. Start here: the other programs in this folder train the same model on the same data, and end with the
# same weights. `--watch loss` shows it learn, and `--ranks 3` shows that the rows need not divide evenly.
import: [transformer.yaml]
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
steps:
  # The weights start on rank 0. DDP broadcasts them once, so that all ranks begin alike.
  - w, m, v: replicate(transformer(embed, position, wqkv, wo, w1, w2, head)), 0, 0
  - repeat: STEPS
    as: step
    steps:
      - loss: model_loss(tokens[step], w)
      # The loss is the mean over the whole batch, so each rank has a term of the gradient: sum them, in one bucket.
      - grads: all_reduce(grad(loss, w))
      - w, m, v: map(adam, w, grads, m, v, step=step + 1, lr=0.02)
  - loss, weights: all_reduce(loss), leaves(w)    # the sum is only to report it: the gradients did not need it
outputs: [loss, weights]
