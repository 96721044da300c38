# The bias is added once for every rank.
#
# In a row-parallel layer (lessons 11 and 26), x @ w gives each rank a partial
# sum, and an all_reduce adds those up. The layer also has a bias.
#
# Every rank adds the bias to its partial sum, so the total contains it four
# times. This happens when the layer is a plain nn.Linear with its bias left on.
# spmdrun refuses the addition.
expect_verdict: refused
expect_error: counted-per-rank
mesh: 4
inputs:
  x: {shape: [4, 8], placement: sharded(1)}
  w: {shape: [8, 3], placement: sharded(0)}
  bias: {shape: [3], placement: replicated}
steps:
  - y: all_reduce(x @ w + bias)
outputs: [y]
