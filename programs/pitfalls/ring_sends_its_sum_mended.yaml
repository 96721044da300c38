# Fixed: a rank forwards what it received.
#
# This is a simple all_reduce around a ring (see lesson 32 for `shift`). In each
# hop, a rank receives a tensor from the previous rank and adds it to its total.
# Each rank's g should be added exactly once.
#
# Each rank forwards the tensor that it received, unchanged, so every g reaches
# every rank once.
expect_verdict: verified
mesh: 3
inputs:
  g: {shape: [4], placement: partial}
steps:
  - per_rank:
      - total, passing: [g, g]
      - repeat: size() - 1
        steps:
          - passing: shift(passing)
          - total: total + passing
outputs: [total]
