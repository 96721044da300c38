# all_reduce gives every rank the total.
#
# `reduce` stores the total on one rank. `all_reduce` (dist.all_reduce) stores
# it on every rank, so it turns partial sums into a replicated tensor. With
# op=max (ReduceOp.MAX in PyTorch) it takes the largest value instead of the
# sum.
#
# This program divides each entry of a matrix by the total of its column. In the
# output, see the placement change from partial to replicated.
mesh: 3
inputs:
  # Each rank has one row.
  x: {data: [[1, 20], [2, 30], [3, 10]], placement: sharded(0)}
steps:
  # Each rank sums the rows that it holds.
  - partial_sum: sum(x, dim=0)                   # 1 20 | 2 30 | 3 10
  - total: all_reduce(partial_sum)               # 6 60 on every rank
  # Unlike torch.max, `max` returns only the values, without their indices.
  - largest: all_reduce(max(x, dim=0), op=max)   # 3 30 on every rank
  # Every rank has the total, so this step needs no communication.
  - fractions: x / total
outputs: [partial_sum, fractions]
expect:
  partial_sum: {placement: partial}
  total: {data: [6, 60]}
  largest: {data: [3, 30]}

# Try: In the last step, change `x / total` to `x / partial_sum`. The program is
#   refused, because each rank would divide by its own partial sum instead of
#   the total.
