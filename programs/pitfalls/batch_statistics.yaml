# Batch norm sees only the rank's own rows.
#
# Batch normalization subtracts the mean of the batch from every row. Under data
# parallelism (lesson 18), each of these 8 ranks has 32 of the 256 rows.
#
# A plain nn.BatchNorm1d uses the mean of the rank's own 32 rows, where a single
# device uses all 256. The two compute different functions, so spmdrun reports a
# mismatch in dw, and points to the step that computes the mean.
expect_verdict: mismatch
mesh: 8
inputs:
  x: {shape: [32 * size(), 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - h: x @ w
      - centre: mean(h, dim=0)
      - loss: mean(relu(h - centre))
      - dw: all_reduce(grad(loss, w), op=avg)
outputs: [dw]
