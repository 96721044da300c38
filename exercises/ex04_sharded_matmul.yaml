# Add up partial sums with the least traffic.
#
# Start: each of three ranks holds four columns of `x`, the four matching rows
# of the weight `w`, and a copy of `bias`.
#
# Goal: compute the layer `y = relu(x @ w + bias)`. `y` must end as sharded(0),
# so each rank holds two of its rows.
#
# Allowed: all_reduce, reduce_scatter, all_gather and scatter (also called
# shard). Part of the exercise is to choose between them.
#
# Budget: `bytes` limits the total traffic to half of what an all_reduce of the
# product would send. `rank_flops` limits the arithmetic that any one rank does
# in matrix products to a third of the whole.
#
# Lessons 5 and 11 help.
mesh: 3
params: {ROWS: 6, IN: 12, OUT: 4}
inputs:
  x: {shape: [ROWS, IN], init: randint, low: -9, high: 10, dtype: f32,
      placement: sharded(1)}
  w: {shape: [IN, OUT], init: randint, low: -9, high: 10, dtype: f32,
      placement: sharded(0)}
  bias: {shape: [OUT], init: randint, low: 1, high: 10, dtype: f32,
         placement: replicated}
reference:                    # what a single device computes
  - y: relu(x @ w + bias)
outputs: [y]
expect:
  y: {placement: sharded(0)}
allow: [all_reduce, reduce_scatter, all_gather, scatter]
budget:                       # an f32 number takes 4 bytes
  bytes: 4 * (size() - 1) * ROWS * OUT
  rank_flops: 2 * ROWS * IN * OUT / size()
