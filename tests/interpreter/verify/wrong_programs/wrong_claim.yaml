# The claim itself is the mistake.
expect_verdict: mismatch
mesh: 2
inputs:
  x: {shape: [4, 4], placement: sharded(0)}
steps:
  - per_rank:
      - t: transpose(x)
      - u: assume(t, sharded(0))  # the cause
  - y: all_reduce(sum(u * arange(shape(u, 1))))
outputs: [y]
