# The scores are scaled by the width of the rank's own shard.
expect_verdict: mismatch
mesh: {tp: 2}
inputs:
  q: {shape: [5, 8], placement: sharded(1)}
  k: {shape: [5, 8], placement: sharded(1)}
steps:
  - per_rank:
      - scale: shape(q, 1) ** -0.5  # the cause
      - s: all_reduce(q @ transpose(k))
      - y: softmax(s * scale)
outputs: [y]
