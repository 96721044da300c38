# One rank skips a batch on its own.
#
# A training loop often skips a batch whose loss is infinite or NaN. Under data
# parallelism, skipping a batch also skips the dist.all_reduce of its gradients.
#
# Each rank decides from its own loss. If one rank skips and the others do not,
# they wait for it in the all_reduce. The losses here are all finite, so a real
# job would run until the first one that is not. spmdrun refuses the program
# because it could hang.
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
