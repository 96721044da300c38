# The norms of flat shards are added, where their squares should be.
expect_verdict: mismatch
mesh: {dp: 2}
inputs:
  ga: {shape: [4, 3], placement: sharded(0)}
  gb: {shape: [6, 2], placement: sharded(0)}
steps:
  - per_rank:
      - flat: concat([reshape(ga, [-1]), reshape(gb, [-1])])
      - squares: flat * flat
      - norm: all_reduce(sqrt(sum(squares)))  # the cause
      - y: assume(ga / norm, sharded(0))
outputs: [y]
