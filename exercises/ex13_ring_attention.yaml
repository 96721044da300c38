# Compute causal attention in a ring.
#
# Start: `q`, `k` and `v` have a row for each position of one sequence. Each of
# eight ranks holds eight consecutive positions.
#
# Goal: compute causal attention, in which position i attends to positions 0 to
# i of the whole sequence. The scores are divided by sqrt(D). `out` must end as
# sharded(0).
#
# Allowed: shift, and send with recv. They belong in a per_rank block.
#
# Budget: `memory` limits the peak on any one rank. It is not enough to hold all
# the keys and values at once. `rank_bytes` is enough for a rank to pass on
# seven shards of keys and of values. `rank_flops` is enough for a rank to score
# its own queries against all the keys.
#
# Lessons 13 and 33 help, and so does the pitfall positions_start_again.
mesh: {cp: 8}
params: {S: 64, D: 32, SHARD: S // size()}
inputs:
  q: {shape: [S, D], placement: sharded(0)}
  k: {shape: [S, D], placement: sharded(0)}
  v: {shape: [S, D], placement: sharded(0)}
reference:
  - scores: q @ transpose(k) / sqrt(D)
  - visible: unsqueeze(arange(S), 1) >= arange(S)
  - out: softmax(where(visible, scores, -inf), dim=1) @ v
outputs: [out]
expect:
  out: {placement: sharded(0)}
allow: [shift, send]
budget:
  memory: 4 * 2 * S * D       # as much as all the keys and values
  rank_bytes: 4 * 2 * (size() - 1) * SHARD * D
  rank_flops: 1.25 * 2 * 2 * SHARD * S * D
