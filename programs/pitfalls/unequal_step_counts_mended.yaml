# Fixed: every rank makes one all_reduce.
#
# Each rank loops over its own rows to compute the sum of all 23 rows. The
# shards are uneven (lesson 9): three ranks have 6 rows, and the last has 5.
#
# The loop does not communicate, so its length no longer matters. Every rank
# makes one all_reduce after it.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [23, 5], placement: sharded(0)}
steps:
  - per_rank:
      - total: zeros([5])
      - repeat: shape(x, 0)
        as: i
        steps:
          - total: total + x[i]
      - total: all_reduce(total)
outputs: [total]
