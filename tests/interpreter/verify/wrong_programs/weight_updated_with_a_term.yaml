# A replicated weight is updated with the rank's own term of the gradient.
expect_verdict: mismatch
mesh: {pp: 2}
inputs:
  g: {shape: [4, 3], placement: partial}
  w: {shape: [4, 3], placement: replicated}
steps:
  - per_rank:
      - step: 0.1 * g
      - w: w - step  # the cause
      - y: tanh(w)
outputs: [y]
