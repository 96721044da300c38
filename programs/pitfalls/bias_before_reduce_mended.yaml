# Fixed: the bias is added after the all_reduce.
#
# In a row-parallel layer (lessons 11 and 26), x @ w gives each rank a partial
# sum, and an all_reduce adds those up. The layer also has a bias.
#
# The all_reduce comes first, so the bias is added to the total exactly once.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [4, 8], placement: sharded(1)}
  w: {shape: [8, 3], placement: sharded(0)}
  bias: {shape: [3], placement: replicated}
steps:
  - y: all_reduce(x @ w) + bias
outputs: [y]
