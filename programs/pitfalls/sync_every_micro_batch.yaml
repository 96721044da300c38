# Every micro-batch is synchronized.
#
# This program accumulates the gradients of four micro-batches (lesson 20). One
# all_reduce is enough for that, and the budget allows only one.
#
# There is an all_reduce for every micro-batch, as under DDP without no_sync().
# The gradient is right, but the traffic is four times what it needs to be.
# spmdrun reports the exceeded budget as a mismatch.
expect_verdict: mismatch
mesh: 4
inputs:
  batches: {shape: [4, 8, 5], placement: sharded(1)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - dw: 0
  - repeat: 4
    as: m
    steps:
      - loss: mean(tanh(batches[m] @ w)) / 4
      - dw: dw + all_reduce(grad(loss, w))
outputs: [dw]
budget: {collectives: 1}
