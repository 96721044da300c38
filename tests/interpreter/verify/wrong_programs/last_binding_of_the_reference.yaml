# The steps bind `g` twice, and the reference once.
expect_verdict: mismatch
mesh: 4
params: {WORLD: 8}
inputs:
  x: {shape: [16, 3], placement: sharded(0)}
  w: {shape: [3], placement: replicated}
steps:
  - per_rank:
      - loss: mean((x @ w - 1) ** 2)
      - g: grad(loss, w)
      - g: all_reduce(g) / WORLD  # the cause
      - w: w - 0.1 * g
reference:
  - loss: mean((x @ w - 1) ** 2)
  - g: grad(loss, w)
  - w: w - 0.1 * g
outputs: [w]
