# Fixed: the all_reduce uses only the dp axis.
#
# The batch is sharded along dp, and the columns of w are sharded along tp
# (lesson 38). Only ranks that hold the same columns of w should add their
# gradients.
#
# With axis=dp, the all_reduce runs separately in each data parallel group.
expect_verdict: verified
mesh: {dp: 2, tp: 2}
inputs:
  x: {shape: [8, 5], placement: {dp: sharded(0)}}
  w: {shape: [5, 6], placement: {tp: sharded(1)}}
steps:
  - loss: mean(tanh(x @ w))
  - dw: all_reduce(grad(loss, w), axis=dp)
outputs: [dw]
