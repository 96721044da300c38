# Only rank 0 calls the all_reduce.
#
# Rank 0 logs the average loss of all ranks, which needs a dist.all_reduce. A
# collective finishes only when every rank in its group has called it.
#
# The all_reduce is inside `if rank == 0`, together with the logging. The other
# ranks never make that call, so rank 0 waits forever. spmdrun refuses the
# program, and shows the call that has no partner.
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
