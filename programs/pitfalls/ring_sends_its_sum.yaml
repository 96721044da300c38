# A ring forwards its running total.
#
# This is a simple all_reduce around a ring (see lesson 32 for `shift`). In each
# hop, a rank receives a tensor from the previous rank and adds it to its total.
# Each rank's g should be added exactly once.
#
# Each rank sends its running total instead of the tensor that it received, so
# some contributions are counted twice. spmdrun reports a mismatch. With
# `--ranks 2` there is only one hop, and the mistake does not show.
expect_verdict: mismatch
mesh: 3
inputs:
  g: {shape: [4], placement: partial}
steps:
  - per_rank:
      - total, passing: [g, g]
      - repeat: size() - 1
        steps:
          - passing: shift(total)
          - total: total + passing
outputs: [total]
