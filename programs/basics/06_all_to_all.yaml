# all_to_all changes the sharded dimension.
#
# In an `all_to_all` (dist.all_to_all_single or dist.all_to_all), every rank
# splits its shard into one slice for each rank, and sends slice r to rank r.
# Here each rank starts with a row of a matrix and ends with a column, so the
# placement changes from sharded(0) to sharded(1).
#
# Each rank keeps its entry on the diagonal and sends the other two. The output
# therefore shows 24 bytes, which is six floats.
mesh: 3
inputs:
  x: {data: [[11, 12, 13], [21, 22, 23], [31, 32, 33]], placement: sharded(0)}
steps:
  - columns: all_to_all(x, dim=1)   # 11 21 31 | 12 22 32 | 13 23 33
  # A rank holds a whole column, so its sum is complete. The result is sharded,
  # not partial.
  - totals: sum(columns, dim=0)     # 63 | 66 | 69
outputs: [columns]
expect:
  totals: {data: [63, 66, 69], placement: sharded(0)}

# Try: In the first step, change `all_to_all(x, dim=1)` to
#   `shard(all_gather(x), dim=1)`. The result is the same, but it takes 72
#   bytes. On N ranks, it takes N times as many bytes as the all_to_all.
