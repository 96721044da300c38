# Positions are counted within the rank's own block of the sequence.
expect_verdict: mismatch
mesh: {sp: 2}
inputs:
  mask: {shape: [2, 8], init: randint, high: 2, placement: sharded(1)}
  table: {shape: [10, 3], placement: replicated}
steps:
  - per_rank:
      - pos: cumsum(mask, 1)  # the cause
      - h: embedding(pos, table)
      - count: all_reduce(sum(mask))
      - y: assume(h / count, sharded(1))
outputs: [y]
