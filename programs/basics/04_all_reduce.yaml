# all_reduce gives every rank the sum, or the largest, of everyone's terms.
mesh: 3
inputs:
  x: {data: [[1, 20], [2, 30], [3, 10]], placement: sharded(0)}   # a row on each rank
steps:
  - terms: sum(x, dim=0)                          # 1 20 | 2 30 | 3 10: each rank has summed the rows that it has
  - total: all_reduce(terms)                      # 6 60 on every rank
  - largest: all_reduce(max(x, dim=0), op=max)    # 3 30 on every rank
  - shares: x / total                             # now each rank can go on alone
outputs: [terms, shares]
expect:
  terms: {placement: partial}
  total: {data: [6, 60]}
  largest: {data: [3, 30]}

# Try: change `x / total` to `x / terms`. It is refused: a rank would divide by its own term, not by the sum.
