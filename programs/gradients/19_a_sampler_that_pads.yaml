# A sampler's padding must not be counted.
#
# PyTorch's DistributedSampler gives every rank the same number of rows, so that
# no rank waits forever in an all_reduce that the others never reach. If the
# data does not divide evenly, the sampler repeats the first rows. Here 5 rows
# on 3 ranks become 6, and row 0 would count twice in the loss, in the gradient
# and in every metric.
#
# The fix is a mask that gives the repeated rows a weight of zero. The loss
# below is the mean of x @ w, so dw should be the mean of the data: 35 / 5 = 7.
# Run with `--show` to see the mask and the result.
mesh: 3
params:
  ROWS: 5
  # This rounds ROWS up to a multiple of the number of ranks. On a single device
  # nothing is padded, so the comparison is with the original data.
  PADDED: (ROWS + size() - 1) // size() * size()
inputs:
  data: {data: [[1], [4], [2], [8], [20]], placement: replicated}
  w: {data: [10], placement: replicated}
steps:
  - index: shard(arange(PADDED))          # 0 1 | 2 3 | 4 5
  # embedding(i, data) is data[i] in PyTorch. Index 5 wraps around to row 0.
  - x: embedding(index % ROWS, data)      # 1 4 | 2 8 | 20 1
  - mask: where(index < ROWS, 1.0, 0.0)   # 1 1 | 1 1 | 1 0
  - count: all_reduce(sum(mask))          # 5 on every rank
  - loss: sum(mask * (x @ w)) / count     # 10 | 20 | 40
  - dw: grad(loss, w)                     # 1 | 2 | 4
  # One all_reduce can carry several tensors.
  - loss, dw: all_reduce(loss, dw)
expect:
  loss: {data: 70}
  dw: {data: [7]}

# Try: To count the repeated row, change `index < ROWS` to `index < PADDED`. Now
#   dw is 36 / 6 = 6 and the loss is 60, and both are a mismatch.
