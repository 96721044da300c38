# Fixed: every rank calls the all_reduce.
#
# Rank 0 logs the average loss of all ranks, which needs a dist.all_reduce. A
# collective finishes only when every rank in its group has called it.
#
# The all_reduce comes before the `if`. All ranks make the call, and only rank 0
# uses the result.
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
