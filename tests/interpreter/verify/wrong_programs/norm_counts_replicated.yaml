# A gradient norm counts a replicated gradient once for each rank.
expect_verdict: mismatch
mesh: {tp: 2}
inputs:
  gw: {shape: [4, 4], placement: sharded(0)}
  gn: {shape: [4], placement: replicated}
steps:
  - per_rank:
      - a: sum(gw * gw)
      - b: sum(gn * gn)
      - sq: a + b  # the cause
      - norm: sqrt(all_reduce(sq))
      - gn: gn / norm
outputs: [gn]
