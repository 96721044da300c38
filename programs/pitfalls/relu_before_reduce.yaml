# relu is applied to partial sums.
#
# In a row-parallel layer (lessons 11 and 26), x @ w gives each rank a partial
# sum, and an all_reduce adds those up. The layer ends with a relu.
#
# Each rank applies relu to its partial sum, but relu(a) + relu(b) is not
# relu(a + b). Only linear operations may come before the all_reduce, so spmdrun
# refuses the relu.
expect_verdict: refused
expect_error: partial-not-linear
mesh: 4
inputs:
  x: {shape: [4, 8], placement: sharded(1)}
  w: {shape: [8, 3], placement: sharded(0)}
steps:
  - y: all_reduce(relu(x @ w))
outputs: [y]
