# Fixed: the gain's gradient is synchronized.
#
# `gain` is the weight of a layer norm, and it is replicated. Under sequence
# parallelism (lesson 27), each rank applies it to different positions, and so
# gets only a partial sum of its gradient.
#
# An all_reduce adds up the partial sums before the update.
expect_verdict: verified
mesh: {tp: 2}
inputs:
  x: {shape: [6, 8], placement: sharded(0)}
  gain: {shape: [8], placement: replicated}
  w: {shape: [8, 16], placement: sharded(1)}
steps:
  - normed: layer_norm(x) * gain
  - loss: mean(gelu(all_gather(normed) @ w))
  - gain: gain - 0.1 * all_reduce(grad(loss, gain))
outputs: [gain]
