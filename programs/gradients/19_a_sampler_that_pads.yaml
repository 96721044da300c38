# A sampler pads the data with duplicates, which must not count.
# DistributedSampler gives all ranks equally many rows, so that none waits for ever in an all_reduce. It gets there
# by repeating the first rows: 11 over 4 becomes 12, and row 0 counts twice in the loss and in every metric.
mesh: 4
params: {ROWS: 11, PADDED: (ROWS + size() - 1) // size() * size()}
inputs:
  data: {shape: [ROWS, 5], placement: replicated}
  w: {shape: [5], placement: replicated}
steps:
  - place: shard(arange(PADDED))                  # 0 1 2 | 3 4 5 | 6 7 8 | 9 10 11
  - x: embedding(place % ROWS, data)              # place 11 is row 0 again
  - counts: where(place < ROWS, 1.0, 0.0)         # so it gets no weight
  - loss: sum(counts * (x @ w) ** 2) / all_reduce(sum(counts))
  - loss, dw: all_reduce(loss, grad(loss, w))
# On one device size() is 1, so nothing is padded, and these are compared with the result for the data as it is.
outputs: [loss, dw]

# Try: change `place < ROWS` to `place < PADDED`, so that the duplicate counts. Both results are a mismatch.
