# Tensor parallelism splits an MLP's weights.
#
# Tensor parallelism splits a layer's weights over the ranks, and all ranks work
# on the same batch. This is Megatron-LM's way of doing it for the MLP
# gelu(x @ w1) @ w2. PyTorch calls the two layers ColwiseParallel and
# RowwiseParallel.
#
# w1 is sharded by columns, so each rank computes some of the hidden units
# completely, and can apply gelu to them without communication. w2 is sharded by
# rows, so each rank has exactly the rows that multiply its own hidden units.
# That second matrix product gives a partial sum, and an all_reduce completes
# it.
#
# In the output, find one all_reduce in the forward pass and one in the backward
# pass. Neither the weights nor their gradients are ever sent.
mesh: {tp: 2}   # one axis, named tp for "tensor parallel"
inputs:
  x: {shape: [6, 8], placement: replicated}
  w1: {shape: [8, 16], std: 0.3, placement: sharded(1)}
  w2: {shape: [16, 8], std: 0.3, placement: sharded(0)}
  bias: {shape: [8], placement: replicated}
steps:
  # Each rank uses x with different weights, so it gets a partial sum of the
  # gradient of x. sync_grad adds those up. Megatron calls this operator f.
  - x_in: sync_grad(x)
  - hidden: gelu(x_in @ w1)
  # Megatron calls this all_reduce g. The bias is added after it, so that it is
  # counted only once.
  - y: all_reduce(hidden @ w2) + bias
  - loss: mean(y ** 2)
  - dx, dw1, dw2: grad(loss, x, w1, w2)
outputs: [y, dw1, dw2]
expect:
  dx: {placement: replicated}   # The previous layer needs the complete dx.

# Try: To shard w1 by rows, change `sharded(1)` to `sharded(0)`. The first
#   matrix product then gives partial sums. The program is refused, because
#   gelu(a) + gelu(b) is not gelu(a + b).
