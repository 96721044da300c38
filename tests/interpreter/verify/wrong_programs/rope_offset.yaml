# Positions start from 0 on every rank, inside a function.
expect_verdict: mismatch
mesh: {cp: 2}
inputs:
  q: {shape: [8, 4], placement: sharded(0)}
functions:
  rope(x):
    - pos: unsqueeze(arange(shape(x, 0)), 1)  # the cause
    - angle: pos * 0.3
    - return: x * cos(angle)
steps:
  - per_rank:
      - r: rope(q)
      - y: all_gather(r)
outputs: [y]
