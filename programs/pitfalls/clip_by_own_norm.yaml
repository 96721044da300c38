# Each rank clips by its own shard's norm.
#
# Gradient clipping scales the gradient down so that its norm is at most 1.
# Under FSDP (lesson 30), each rank holds only a shard of the gradient.
#
# Each rank uses the norm of its own shard, as clip_grad_norm_ does if you give
# it local shards. The shards are scaled by different factors, which changes the
# direction of the gradient. spmdrun reports a mismatch, and points to the step
# that computes the norm.
expect_verdict: mismatch
mesh: 4
inputs:
  g: {shape: [24, 3], placement: sharded(0)}
steps:
  - per_rank:
      - norm: sqrt(sum(g * g))
      - scale: minimum(1, 1 / norm)
      - clipped: assume(g * scale, sharded(0))
outputs: [clipped]
