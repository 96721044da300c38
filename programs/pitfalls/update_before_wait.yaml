# The optimizer uses a gradient whose asynchronous all_reduce nobody has waited for.
# In PyTorch nothing hangs. The update reads whatever is in the buffer by then, which may be the rank's own gradient.
expect_verdict: refused
expect_error: missing-wait
mesh: 4
inputs:
  x: {shape: [4 * size(), 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - dw: all_reduce(grad(mean((x @ w) ** 2), w), op=avg, async=true)
      - w: 0.99 * w                 # weight decay needs no gradient, so it overlaps with the exchange
      - w: w - 0.1 * dw
outputs: [w]
