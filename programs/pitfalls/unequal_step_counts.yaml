# Ranks run different numbers of steps.
#
# Each rank loops over its own rows to compute the sum of all 23 rows. The
# shards are uneven (lesson 9): three ranks have 6 rows, and the last has 5.
#
# There is a dist.all_reduce in every iteration, so three ranks wait forever in
# a sixth call that the last rank never makes. DDP has the same problem when
# ranks have different numbers of batches (see lesson 19). spmdrun refuses the
# program.
expect_verdict: refused
expect_error: would-hang
mesh: 4
inputs:
  x: {shape: [23, 5], placement: sharded(0)}
steps:
  - per_rank:
      - total: zeros([5])
      - repeat: shape(x, 0)
        as: i
        steps:
          - total: total + all_reduce(x[i])
outputs: [total]
