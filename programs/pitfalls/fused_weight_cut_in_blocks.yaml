# A fused weight is sharded like a plain one.
#
# A gated MLP computes silu(x @ gate) * (x @ up). The two weights are often
# fused into one matrix, with all the columns of `gate` followed by all the
# columns of `up`. Under tensor parallelism (lesson 26), each rank takes the
# first half of its columns for `gate` and the second half for `up`.
#
# Sharding the fused matrix by columns gives rank 0 all of `gate` and rank 1 all
# of `up`. Every shape fits, but the wrong columns are multiplied together, and
# spmdrun reports a mismatch. A fused query, key and value weight can go wrong
# in the same way.
expect_verdict: mismatch
mesh: {tp: 2}
params: {F: 24}
inputs:
  x: {shape: [3, 8], placement: replicated}
  fused: {shape: [8, 2 * F], std: 0.3, placement: replicated}
steps:
  - own: shard(fused, dim=1)
  - per_rank:
      - both: x @ reshape(own, [8, -1])
      - half: shape(both, 1) // 2
      - hidden: silu(both[:, :half]) * both[:, half:]
      - hidden: assume(hidden, sharded(1))
outputs: [hidden]
