# A gradient is summed over the ranks twice.
#
# sync_grad(w) is a hook that sums the gradient of w over the ranks during the
# backward pass (lesson 17). After that, every rank has the complete gradient.
#
# A second all_reduce adds N equal copies, which multiplies the gradient by N.
# This happens when a script that calls dist.all_reduce on its gradients is
# later wrapped in DDP. spmdrun refuses the second all_reduce.
expect_verdict: refused
expect_error: sums-replicas
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - loss: mean(tanh(x @ sync_grad(w)))
  - dw: grad(loss, w)
  - dw: all_reduce(dw)
outputs: [dw]
