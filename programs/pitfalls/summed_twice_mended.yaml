# Fixed: the gradient is summed only once.
#
# sync_grad(w) is a hook that sums the gradient of w over the ranks during the
# backward pass (lesson 17). After that, every rank has the complete gradient.
#
# The hook's all_reduce is the only one.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - loss: mean(tanh(x @ sync_grad(w)))
  - dw: grad(loss, w)
outputs: [dw]
