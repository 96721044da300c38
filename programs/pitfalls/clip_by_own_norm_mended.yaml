# Fixed: all ranks clip by the global norm.
#
# Gradient clipping scales the gradient down so that its norm is at most 1.
# Under FSDP (lesson 30), each rank holds only a shard of the gradient.
#
# An all_reduce adds the sums of squares before the square root is taken, so
# every shard is scaled by the same factor.
expect_verdict: verified
mesh: 4
inputs:
  g: {shape: [24, 3], placement: sharded(0)}
steps:
  - per_rank:
      - norm: sqrt(all_reduce(sum(g * g)))
      - scale: minimum(1, 1 / norm)
      - clipped: assume(g * scale, sharded(0))
outputs: [clipped]
