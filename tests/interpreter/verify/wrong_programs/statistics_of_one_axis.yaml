# Moments are reduced over one axis of two. Their mean is still right on average, and their variance is not.
expect_verdict: mismatch
mesh: {dp: 2, sp: 3}
inputs:
  r: {shape: [4, 9], placement: {dp: sharded(0), sp: sharded(1)}}
steps:
  - per_rank:
      - moments: stack([mean(r), mean(r * r)])
      - moments: all_reduce(moments, axis=dp, op=avg)  # the cause
      - centre: select(moments, 0, 0)
      - spread: sqrt(select(moments, 0, 1) - centre ** 2)
      - y: assume((r - centre) / spread, dp=sharded(0), sp=sharded(1))
outputs: [y]
