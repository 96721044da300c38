# Fixed: each half is sharded separately.
#
# A gated MLP computes silu(x @ gate) * (x @ up). The two weights are often
# fused into one matrix, with all the columns of `gate` followed by all the
# columns of `up`. Under tensor parallelism (lesson 26), each rank takes the
# first half of its columns for `gate` and the second half for `up`.
#
# The reshape separates the two weights before they are sharded, so each rank
# gets matching columns of both.
expect_verdict: verified
mesh: {tp: 2}
params: {F: 24}
inputs:
  x: {shape: [3, 8], placement: replicated}
  fused: {shape: [8, 2 * F], std: 0.3, placement: replicated}
steps:
  - own: shard(reshape(fused, [8, 2, F]), dim=2)
  - per_rank:
      - both: x @ reshape(own, [8, -1])
      - half: shape(both, 1) // 2
      - hidden: silu(both[:, :half]) * both[:, half:]
      - hidden: assume(hidden, sharded(1))
outputs: [hidden]
