# A weight that differs between all ranks is broadcast along one axis only.
expect_verdict: mismatch
mesh: {dp: 2, tp: 2}
inputs:
  x: {shape: [4, 3], placement: {dp: sharded(0)}}
  a: {shape: [3, 2], placement: varying}  # the cause
steps:
  - per_rank:
      - a: broadcast(a, root=0, axis=dp)
      - y: all_reduce(sum(tanh(x @ a)), axis=dp)
outputs: [y]
