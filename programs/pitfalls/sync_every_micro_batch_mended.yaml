# Fixed: the gradients are synchronized once.
#
# This program accumulates the gradients of four micro-batches (lesson 20). One
# all_reduce is enough for that, and the budget allows only one.
#
# Each rank adds up its own partial sums, and a single all_reduce follows the
# loop.
expect_verdict: verified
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
      - dw: dw + grad(loss, w)
  - dw: all_reduce(dw)
outputs: [dw]
budget: {collectives: 1}
