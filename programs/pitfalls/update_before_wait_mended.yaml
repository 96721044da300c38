# Mended: the update waits for the average.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [4 * size(), 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - dw: all_reduce(grad(mean((x @ w) ** 2), w), op=avg, async=true)
      - w: 0.99 * w                 # weight decay needs no gradient, so it overlaps with the exchange
      - w: w - 0.1 * wait(dw)
outputs: [w]
