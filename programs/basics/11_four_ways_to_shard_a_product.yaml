# Four ways to shard a matrix product.
#
# The matrix product x @ w has three dimensions: the rows of x, the columns of
# w, and the inner dimension, which is summed over. If you shard the rows or the
# columns, the result is sharded. If you shard the inner dimension, the result
# is a partial sum. Think of x as a batch and of w as a layer's weight.
#
# In the output, compare the placements of the four results, and see which of
# them need a collective.
mesh: 2
params: {ROWS: 8, INNER: 4, COLUMNS: 6}
# Both inputs are replicated, so each `shard` below only takes a slice, and
# sends nothing.
inputs:
  x: {shape: [ROWS, INNER], init: arange, placement: replicated}
  w: {shape: [INNER, COLUMNS], init: arange, placement: replicated}
steps:
  - x_rows: shard(x, dim=0)
  - x_columns: shard(x, dim=1)
  - w_rows: shard(w, dim=0)
  - w_columns: shard(w, dim=1)
  # 1. Data parallel: each rank has some rows of the batch, and all of w.
  - by_rows: x_rows @ w
  # 2. Column parallel: each rank has all of x, and some columns of w.
  - by_columns: x @ w_columns
  # 3. Row parallel: each rank has some columns of x, and the matching rows of
  # w. It computes a partial sum of the whole result.
  - by_inner: all_reduce(x_columns @ w_rows)
  # 4. Fully sharded data parallel (FSDP): both the batch and w are sharded. A
  # rank's rows need all of w, so w is gathered first.
  - by_both: x_rows @ all_gather(w_columns)
outputs: [by_rows, by_columns, by_inner, by_both]

# Try: Run with `--set ROWS=800`. The all_reduce sends activations, so its bytes
#   grow with the batch. The all_gather sends weights, so its bytes do not.
# Try: In the last step, change `all_gather(w_columns)` to `w_columns`. The
#   program is refused, because no rank could multiply the rows of rank 0 by the
#   columns of rank 1.
