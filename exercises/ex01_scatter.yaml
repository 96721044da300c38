# Split a batch between three ranks.
#
# Start: rank 0 holds the batch `x` and the weight `w`. Ranks 1 and 2 hold
# nothing.
#
# Goal: compute `y = x @ w` so that each rank does a third of the work. `y` must
# end as sharded(0): rank 0 holds its first four rows, rank 1 the next four, and
# rank 2 the last four.
#
# Allowed: scatter (also called shard) and broadcast (also called replicate).
#
# Budget: `bytes` limits the total traffic. It is enough to send each rank only
# the parts of `x` and `w` that the rank needs. `rank_flops` limits the
# arithmetic that any one rank does in matrix products to a third of the whole.
#
# Lessons 1 and 2 help. `spmdrun examples 1` copies lesson 1 to this folder.
mesh: 3
params: {ROWS: 12, IN: 2, OUT: 5}
inputs:
  x: {shape: [ROWS, IN], init: randint, low: 1, high: 7, dtype: f32}
  w: {shape: [IN, OUT], init: randint, low: 1, high: 7, dtype: f32}
reference:                    # what a single device computes
  - y: x @ w
outputs: [y]
expect:
  y: {placement: sharded(0)}
allow: [scatter, broadcast]
budget:                       # an f32 number takes 4 bytes
  bytes: 4 * (size() - 1) * (ROWS / size() * IN + IN * OUT)
  rank_flops: 2 * ROWS * IN * OUT / size()
