# Rank 2 has the earliest bad index, and rank 1 a later one.
mesh: 3
inputs:
  table: {shape: [4, 2], placement: replicated}
  early: {data: [0, 1, 9], dtype: i64, placement: sharded(0)}
  late: {data: [0, 7, 1], dtype: i64, placement: sharded(0)}
steps:
  - a: all_gather(embedding(early, table))
  - b: all_gather(embedding(late, table))
outputs: [a, b]
expect_verdict: refused
expect_error: index-out-of-range
