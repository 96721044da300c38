# The all_reduce of the loss stands inside `if rank == 0`, with the logging that wants it.
# The other ranks go on to the next step, so rank 0 waits for a call that they never make.
expect_verdict: refused
expect_error: would-hang
mesh: 4
inputs:
  x: {shape: [4 * size(), 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - loss: mean((x @ w) ** 2)
      - dw: all_reduce(grad(loss, w), op=avg)
      - if: rank() == 0
        steps:
          - logged: sqrt(all_reduce(loss, op=avg))
outputs: [dw, logged]
