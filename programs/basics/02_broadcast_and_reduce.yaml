# broadcast copies a tensor; reduce sums many.
#
# `broadcast` (dist.broadcast) copies a tensor from one rank to all the others.
# A tensor of which every rank has the same full copy is "replicated". `reduce`
# (dist.reduce) adds up one tensor from each rank, element by element, and
# stores the total on the root.
#
# Here each rank has the sales of one shop for two days, and we want the total
# revenue of each day. Look at the placement of `revenue` in the output.
# "partial" means that each rank holds a partial sum: the true value is the sum
# over the ranks, and no rank has it yet.
mesh: 3
inputs:
  price: {data: 10}
  # An input with a placement starts out that way: here, a row on each rank.
  sold: {data: [[1, 2], [3, 4], [5, 6]], placement: sharded(0)}
steps:
  - copy: broadcast(price)             # 10 | 10 | 10
  # A rank can sum only the rows that it holds.
  - revenue: copy * sum(sold, dim=0)   # 10 20 | 30 40 | 50 60
  - total: reduce(revenue)             # 90 120 | nothing | nothing
outputs: [copy, revenue]
expect:
  # A partial output usually means that a reduction was forgotten, so spmdrun
  # accepts one only if it is declared here.
  revenue: {placement: partial}
  total: {data: [90, 120]}

# Try: In the first step, change `broadcast(price)` to `price`. The program is
#   refused, because ranks 1 and 2 would need a price that only rank 0 has.
