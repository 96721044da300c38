# The gradient is not computed from the loss's value, and the loss is still what is wrong.
expect_verdict: mismatch
mesh: 3
inputs:
  x: {shape: [8, 3], placement: sharded(0)}
  w: {shape: [3], placement: replicated}
steps:
  - per_rank:
      - loss: mean(x @ w)  # the cause
      - dw: all_reduce(grad(loss, w), op=avg)
outputs: [dw]
