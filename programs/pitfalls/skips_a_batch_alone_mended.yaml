# Fixed: the ranks decide together.
#
# A training loop often skips a batch whose loss is infinite or NaN. Under data
# parallelism, skipping a batch also skips the dist.all_reduce of its gradients.
#
# The condition uses the average loss, which is the same on every rank. So
# either all ranks skip the batch or none does.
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
