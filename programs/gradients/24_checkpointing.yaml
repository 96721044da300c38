# Checkpointing recomputes to save memory.
#
# The backward pass needs the activations of the forward pass, so normally those
# of all layers stay in memory. With activation checkpointing, only each layer's
# input is kept, and the backward pass runs the layer again to get the rest.
# `recompute` does this, like torch.utils.checkpoint.checkpoint.
#
# Each layer here multiplies its input by one weight, but does so by way of a
# wide hidden activation, as an MLP does. The loss is the sum of x times the
# product of the weights, 3 * 12 = 36, so a weight's gradient is 36 divided by
# that weight. Look at the peak memory in the output.
mesh: 2
params: {LAYERS: 8, WIDTH: 256}
inputs:
  x: {data: [[1], [2]], placement: sharded(0)}   # 1 | 2
  weights: {data: [1, 2, 1, 3, 1, 2, 1, 1], placement: replicated}
  widen: {shape: [1, WIDTH], init: ones, placement: replicated}
# A function is a list of steps that ends with `return`.
functions:
  layer(h, w, widen):
    - hidden: relu((w * h) @ widen)
    - return: mean(hidden, dim=1, keepdim=true)
steps:
  - h: x
  - repeat: LAYERS
    as: l
    steps:
      - w: weights[l]
      - h: recompute(layer(h, w, widen))
  - loss: sum(h)               # 12 | 24
  - own: grad(loss, weights)   # 12 6 12 4 12 6 12 12 | 24 12 24 8 24 12 24 24
  - dw: all_reduce(own)        # 36 18 36 12 36 18 36 36 on every rank
expect:
  dw: {data: [36, 18, 36, 12, 36, 18, 36, 36]}
budget: {memory: 8 * 1024}   # the most bytes that a rank may hold at once

# Try: To keep all the activations, change `recompute(layer(h, w, widen))` to
#   `layer(h, w, widen)`. The gradients are the same, but the peak memory
#   exceeds the budget, which is a mismatch.
