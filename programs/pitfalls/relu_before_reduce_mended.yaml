# Fixed: relu is applied after the all_reduce.
#
# In a row-parallel layer (lessons 11 and 26), x @ w gives each rank a partial
# sum, and an all_reduce adds those up. The layer ends with a relu.
#
# The all_reduce comes first, so relu is applied to the complete sum.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [4, 8], placement: sharded(1)}
  w: {shape: [8, 3], placement: sharded(0)}
steps:
  - y: relu(all_reduce(x @ w))
outputs: [y]
