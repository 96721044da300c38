# Gradients are reduced in the wrong group.
#
# The batch is sharded along dp, and the columns of w are sharded along tp
# (lesson 38). Only ranks that hold the same columns of w should add their
# gradients.
#
# The all_reduce runs over all four ranks, as dist.all_reduce does without
# `group`. That would add the gradients of different columns, so spmdrun refuses
# it.
expect_verdict: refused
expect_error: wrong-placement
mesh: {dp: 2, tp: 2}
inputs:
  x: {shape: [8, 5], placement: {dp: sharded(0)}}
  w: {shape: [5, 6], placement: {tp: sharded(1)}}
steps:
  - loss: mean(tanh(x @ w))
  - dw: all_reduce(grad(loss, w))
outputs: [dw]
