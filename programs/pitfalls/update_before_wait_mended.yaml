# Fixed: the update waits for the all_reduce.
#
# The gradient is averaged with async=true (async_op=True in PyTorch), as in
# lesson 42. The call returns at once, and the result is ready only after a
# wait.
#
# wait(dw), which is work.wait() in PyTorch, comes before the gradient is used.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [4 * size(), 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - loss: mean((x @ w) ** 2)
      - dw: all_reduce(grad(loss, w), op=avg, async=true)
      # Weight decay needs no gradient, so it can overlap with the all_reduce.
      - w: 0.99 * w
      - w: w - 0.1 * wait(dw)
outputs: [w]
