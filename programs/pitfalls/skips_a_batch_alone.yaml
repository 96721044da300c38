# A rank skips its batch if its own loss is not finite, and with it the all_reduce of the gradients.
# These losses are all finite, so the job would run for now. It hangs at the first one that is not.
expect_verdict: refused
expect_error: would-hang
mesh: 4
inputs:
  x: {shape: [4 * size(), 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - loss: mean((x @ w) ** 2)
      - if: isfinite(loss)
        steps:
          - w: w - 0.1 * all_reduce(grad(loss, w), op=avg)
outputs: [w]
