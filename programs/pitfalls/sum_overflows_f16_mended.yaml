# Fixed: the division comes before the sum.
#
# The ranks average gradients in f16 (torch.float16), whose largest value is
# 65,504. Loss scaling has made every entry at least 40,000. Each gradient fits
# in f16, and so does their mean.
#
# Each rank divides first, as DDP's fp16_compress_hook does, so the sum stays in
# range.
expect_verdict: verified
mesh: 4
dtype: f16
inputs:
  g:
    shape: [size(), 3]
    init: uniform
    low: 40000
    high: 50000
    placement: sharded(0)
steps:
  - average: all_reduce(sum(g / shape(g, 0), dim=0))
outputs: [average]
