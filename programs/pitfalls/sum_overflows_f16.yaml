# An average in f16 overflows, because the sum is taken before the division.
# Each scaled gradient fits, and so does their mean. But f16 ends at 65,504.
expect_verdict: mismatch
mesh: 4
dtype: f16
inputs:
  g: {shape: [size(), 3], init: uniform, low: 40000, high: 50000, placement: sharded(0)}
steps:
  - average: all_reduce(sum(g, dim=0)) / shape(g, 0)
outputs: [average]
