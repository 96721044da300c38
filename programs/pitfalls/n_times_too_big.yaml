# The gradient is N times too big.
#
# Every rank gathers the outputs of all N ranks, and computes the same loss from
# them (lesson 21). The gather has grad=adjoint, like
# torch.distributed.nn.functional.all_gather, so its backward pass adds up the
# gradients of all N copies of the loss.
#
# The ranks' gradients are then summed, so the loss is counted N times. In the
# output, the loss is right, and dw is a mismatch by a factor of exactly 4.
expect_verdict: mismatch
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - loss: logsumexp(all_gather(x @ w, grad=adjoint))
      - dw: all_reduce(grad(loss, w))
outputs: [loss, dw]
