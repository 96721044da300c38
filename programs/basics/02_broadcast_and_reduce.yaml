# Broadcast copies one rank's tensor to all, and reduce adds everyone's on one.
mesh: 3
inputs:
  price: {data: 10}                                                  # on rank 0 alone
  sold: {data: [[1, 2], [3, 4], [5, 6]], placement: sharded(0)}      # a row on each rank
steps:
  - copy: broadcast(price)            # 10 | 10 | 10
  - terms: copy * sum(sold, dim=0)    # 10 20 | 30 40 | 50 60: "partial", since the true value is their sum
  - total: reduce(terms)              # 90 120 | nothing | nothing
outputs: [copy, terms]
expect:
  terms: {placement: partial}         # an output that no rank holds has to be asked for
  total: {data: [90, 120]}

# Try: change `broadcast(price)` to `price`. That is refused, since ranks 1 and 2 would not have the price.
