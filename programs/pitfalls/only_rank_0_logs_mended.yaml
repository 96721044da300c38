# Mended: all ranks make the call, and only rank 0 uses its result.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [4 * size(), 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - loss: mean((x @ w) ** 2)
      - dw: all_reduce(grad(loss, w), op=avg)
      - loss: all_reduce(loss, op=avg)
      - if: rank() == 0
        steps:
          - logged: sqrt(loss)
outputs: [dw, logged]
