# Fixed: the gradients are averaged.
#
# Every rank gathers the outputs of all N ranks, and computes the same loss from
# them (lesson 21). The gather has grad=adjoint, like
# torch.distributed.nn.functional.all_gather, so its backward pass adds up the
# gradients of all N copies of the loss.
#
# Averaging the ranks' gradients divides by N, which cancels that factor.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - loss: logsumexp(all_gather(x @ w, grad=adjoint))
      - dw: all_reduce(grad(loss, w), op=avg)
outputs: [loss, dw]
