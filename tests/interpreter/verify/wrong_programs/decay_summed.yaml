# The local loss and its gradient relate to nothing, but are weighted rightly. The decay is summed.
expect_verdict: mismatch
mesh: 3
inputs:
  x: {shape: [8, 3], placement: sharded(0)}
  w: {shape: [3], placement: replicated}
steps:
  - per_rank:
      - loss: mean(tanh(x @ w))
      - n: shape(x, 0)
      - g: all_reduce(grad(loss, w) * n) / all_reduce(n)
      - decay: all_reduce(0.01 * w)  # the cause
      - w: w - 0.1 * g - decay
outputs: [w]
