# Blocks need not be equal, and some may be empty.
# A block has ceil(n / N) entries until they run out, as in DTensor. So 5 over 4 is 2, 2, 1, 0.
mesh: 4
inputs:
  x: {data: [1, 2, 3, 4, 10]}
steps:
  - blocks: scatter(x)                # 1 2 | 3 4 | 10 | empty
  - terms: mean(blocks)               # 0.6 | 1.4 | 2 | 0: each rank divides by 5, the count of the whole
  - average: all_reduce(terms)        # so the terms are summed, not averaged
outputs: [blocks, terms]
expect:
  terms: {placement: partial}
  average: {data: 4}

# The ranks' own means are 1.5, 3.5, 10 and 0/0. No average of those is 4: see the pitfall mean_of_means.
# Try: change `scatter(x)` to `scatter(x, sizes=[1, 1, 1, 2])`. The terms change, and their sum does not.
