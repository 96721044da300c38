# A layer norm's gradient is never summed.
#
# `gain` is the weight of a layer norm, and it is replicated. Under sequence
# parallelism (lesson 27), each rank applies it to different positions, and so
# gets only a partial sum of its gradient.
#
# The update uses that partial sum, so the copies of `gain` would drift apart.
# The mistake is easy to make, because plain tensor parallelism needs no
# all_reduce here. spmdrun refuses the update.
expect_verdict: refused
expect_error: counted-per-rank
mesh: {tp: 2}
inputs:
  x: {shape: [6, 8], placement: sharded(0)}
  gain: {shape: [8], placement: replicated}
  w: {shape: [8, 16], placement: sharded(1)}
steps:
  - normed: layer_norm(x) * gain
  - loss: mean(gelu(all_gather(normed) @ w))
  - gain: gain - 0.1 * grad(loss, gain)
outputs: [gain]
