# Shards may differ in size, or be empty.
#
# When n entries are split over N ranks, each shard gets ceil(n / N) entries
# until none are left. So 5 entries on 4 ranks give shards of 2, 2, 1 and 0.
# PyTorch's distributed tensor type, DTensor, splits in the same way.
#
# Uneven shards matter when you take a mean. The mean of these five numbers is
# 4. The ranks' own means would be 1.5, 3.5, 10 and 0/0, and averaging those
# does not give 4 (see the pitfall mean_of_means). Instead, each rank divides
# its own sum by 5, the size of the whole tensor. Run with `--show` to see that
# the results are partial sums of the true mean.
mesh: 4
inputs:
  x: {data: [1, 2, 3, 4, 10]}
steps:
  - shards: scatter(x)                 # 1 2 | 3 4 | 10 | empty
  - partial_sum: mean(shards)          # 0.6 | 1.4 | 2 | 0
  # The division is already done, so the all_reduce only has to add.
  - average: all_reduce(partial_sum)   # 4 on every rank
outputs: [shards, partial_sum]
expect:
  partial_sum: {placement: partial}
  average: {data: 4}

# Try: To choose the sizes yourself, change `scatter(x)` to
#   `scatter(x, sizes=[1, 1, 1, 2])`, and run with `--show`. The partial sums
#   change, but they still add up to 4.
