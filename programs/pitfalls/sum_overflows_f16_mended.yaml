# Mended: divide first, as DDP's fp16 hook does.
expect_verdict: verified
mesh: 4
dtype: f16
inputs:
  g: {shape: [size(), 3], init: uniform, low: 40000, high: 50000, placement: sharded(0)}
steps:
  - average: all_reduce(sum(g / shape(g, 0), dim=0))
outputs: [average]
