# Fixed: the loss is multiplied by N.
#
# Every rank gathers the outputs of all N ranks, and computes the same loss from
# them (lesson 21). The gather has grad=local, like dist.all_gather with the
# rank's own tensor put back, so each rank gets a partial sum of the gradient.
#
# DDP averages the gradients, so the loss is multiplied by N before the backward
# pass. The average then equals the sum of the partial sums.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - loss: logsumexp(all_gather(x @ w, grad=local))
      - dw: all_reduce(grad(loss * size(), w), op=avg)
outputs: [loss, dw]
