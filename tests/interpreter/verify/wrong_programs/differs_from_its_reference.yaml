# The steps and the reference both bind `top`, and differ there.
expect_verdict: mismatch
mesh: 4
inputs:
  x: {shape: [8], placement: sharded(0)}
steps:
  - per_rank:
      - top: all_reduce(max(x), op=max)  # the cause
      - y: tanh(top)
reference:
  - top: mean(max(reshape(x, [size(), -1]), dim=1))
  - y: tanh(top)
outputs: [y]
