# Nothing of x is left in f32.
mesh: 2
inputs:
  x: {shape: [4], placement: sharded(0)}
steps:
  - y: all_gather(x + 1e9 - 1e9)
outputs: [y]
expect_verdict: inconclusive
