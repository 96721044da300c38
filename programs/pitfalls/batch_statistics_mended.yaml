# Fixed: the mean is taken over the whole batch.
#
# Batch normalization subtracts the mean of the batch from every row. Under data
# parallelism (lesson 18), each of these 8 ranks has 32 of the 256 rows.
#
# An all_reduce averages the ranks' means, as nn.SyncBatchNorm does. With
# grad=adjoint (lesson 21), the gradient of the mean also reaches every rank.
expect_verdict: verified
mesh: 8
inputs:
  x: {shape: [32 * size(), 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - h: x @ w
      - centre: all_reduce(mean(h, dim=0), op=avg, grad=adjoint)
      - loss: mean(relu(h - centre))
      - dw: all_reduce(grad(loss, w), op=avg)
outputs: [dw]
