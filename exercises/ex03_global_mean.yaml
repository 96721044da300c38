# Normalize a batch that is split unevenly.
#
# Start: four ranks hold 3, 3, 3 and 1 rows of the batch `x`.
#
# Goal: normalize each column with the mean and the variance of the whole batch,
# as PyTorch's SyncBatchNorm does. Compute three results.
#   `average` and `variance` have a number for each column. They must end as
#       replicated, so every rank holds a copy.
#   `y` is the normalized batch. It must end as sharded(0), like `x`.
#
# Allowed: all_reduce.
#
# Budget: `bytes` limits the total traffic. It is enough to all-reduce two
# numbers for each column, and a few more in case you want to count the rows.
# It is not enough to send the batch.
#
# Lessons 4 and 9 help.
mesh: 4
params: {ROWS: 10, COLUMNS: 3}
inputs:
  x: {shape: [ROWS, COLUMNS], init: randint, high: 10, dtype: f32,
      placement: sharded(0)}
reference:                    # what a single device computes
  - average: mean(x, dim=0)
  - variance: var(x, dim=0, correction=0)     # the mean squared deviation
  - y: (x - average) / sqrt(variance + 1e-5)
outputs: [average, variance, y]
expect:
  average: {placement: replicated}
  variance: {placement: replicated}
  y: {placement: sharded(0)}
allow: [all_reduce]
budget:                       # an f32 number takes 4 bytes
  bytes: 4 * 2 * (size() - 1) * (2 * COLUMNS + 4)
