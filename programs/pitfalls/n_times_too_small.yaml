# The gradient is N times too small.
#
# Every rank gathers the outputs of all N ranks, and computes the same loss from
# them (lesson 21). The gather has grad=local, like dist.all_gather with the
# rank's own tensor put back, so each rank gets a partial sum of the gradient.
#
# Partial sums should be added, but DDP averages them. In the output, the loss
# is right, and dw is a mismatch by a factor of exactly 1/4.
expect_verdict: mismatch
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - loss: logsumexp(all_gather(x @ w, grad=local))
      - dw: all_reduce(grad(loss, w), op=avg)
outputs: [loss, dw]
