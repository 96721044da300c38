# Mended: the ranks agree first, so all of them skip the batch or none does.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [4 * size(), 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - loss: mean((x @ w) ** 2)
      - if: isfinite(all_reduce(loss, op=avg))
        steps:
          - w: w - 0.1 * all_reduce(grad(loss, w), op=avg)
outputs: [w]
