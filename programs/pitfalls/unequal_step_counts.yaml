# A rank with more batches than the others waits for ever in its last all_reduce.
# Here each rank loops over the rows that it happens to have.
expect_verdict: refused
expect_error: would-hang
mesh: 4
inputs:
  x: {shape: [23, 5], placement: sharded(0)}
steps:
  - per_rank:
      - total: zeros([5])
      - repeat: shape(x, 0)
        as: i
        steps:
          - total: total + all_reduce(select(x, 0, i))
outputs: [total]
