# A sum overflows in f16 before the division.
#
# The ranks average gradients in f16 (torch.float16), whose largest value is
# 65,504. Loss scaling has made every entry at least 40,000. Each gradient fits
# in f16, and so does their mean.
#
# The all_reduce adds the gradients before they are divided, and that sum
# overflows to infinity. spmdrun reports a mismatch.
expect_verdict: mismatch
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
  - average: all_reduce(sum(g, dim=0)) / shape(g, 0)
outputs: [average]
