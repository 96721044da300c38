# Every rank adds the bias to its term.
expect_verdict: mismatch
mesh: {tp: 2}
inputs:
  x: {shape: [3, 8], placement: sharded(1)}
  w: {shape: [8, 4], placement: sharded(0)}
  b: {shape: [4], placement: replicated}
steps:
  - per_rank:
      - p: x @ w
      - p: p + b  # the cause
      - y: all_reduce(p)
      - y: gelu(y)
outputs: [y]
