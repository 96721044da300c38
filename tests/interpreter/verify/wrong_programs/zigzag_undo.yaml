# A sequence that was cut in a zigzag is gathered, and not put back in order.
expect_verdict: mismatch
mesh: {cp: 2}
inputs:
  x: {shape: [8, 3], placement: replicated}
steps:
  - per_rank:
      - c: 8 // (2 * size())
      - mine: concat([narrow(x, 0, rank() * c, c), narrow(x, 0, (2 * size() - 1 - rank()) * c, c)])
      - h: tanh(mine)
      - whole: all_gather(h)  # the cause
      - y: cumsum(whole, 0)
outputs: [y]
