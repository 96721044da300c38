# Ring attention is right, although its running sums relate to nothing. The step after it is not.
expect_verdict: mismatch
mesh: {cp: 3}
inputs:
  q: {shape: [6, 4], placement: sharded(0)}
  k: {shape: [6, 4], placement: sharded(0)}
  v: {shape: [6, 4], placement: sharded(0)}
steps:
  - per_rank:
      - num, den: [0, 0]
      - repeat: size()
        steps:
          - p: exp(q @ transpose(k))
          - num: num + p @ v
          - den: den + sum(p, dim=1, keepdim=true)
          - k, v: shift(k, v)
      - out: num / den
      - centred: out - mean(out, dim=0) ** 2  # the cause
      - y: assume(centred, sharded(0))
outputs: [y]
