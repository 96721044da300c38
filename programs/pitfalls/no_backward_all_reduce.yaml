# The backward all_reduce is missing.
#
# A tensor-parallel MLP (lesson 26) needs two all_reduces: one for its output in
# the forward pass, and one for the gradient of its input in the backward pass.
# The forward one here has grad=local, like a plain dist.all_reduce.
#
# The backward all_reduce is missing. In the output, the loss and dw1 are right,
# but dx is a mismatch, because each rank has only a partial sum of it. All
# earlier layers would learn from incomplete gradients.
expect_verdict: mismatch
mesh: {tp: 2}
inputs:
  x: {shape: [6, 8], placement: replicated}
  w1: {shape: [8, 16], std: 0.3, placement: sharded(1)}
  w2: {shape: [16, 8], std: 0.3, placement: sharded(0)}
steps:
  - per_rank:
      - hidden: gelu(x @ w1)
      - y: all_reduce(hidden @ w2, grad=local)
      - loss: mean(y ** 2)
      - dx, dw1: grad(loss, x, w1)
      - dw1: assume(dw1, sharded(1))
outputs: [loss, dw1, dx]
