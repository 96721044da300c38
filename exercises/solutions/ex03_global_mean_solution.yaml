# `mean` over a sharded dimension divides by all ten rows. Each rank therefore
# holds a partial sum of the true mean, however many rows it has.
steps:
  - average: all_reduce(mean(x, dim=0))
  # The variance is a mean too. It needs the finished average.
  - variance: all_reduce(mean((x - average) ** 2, dim=0))
  - y: (x - average) / sqrt(variance + 1e-5)
