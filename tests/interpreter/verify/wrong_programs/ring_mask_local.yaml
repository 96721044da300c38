# Ring attention uses the diagonal block's causal mask for every block.
expect_verdict: mismatch
mesh: {cp: 2}
inputs:
  q: {shape: [6, 4], placement: sharded(0)}
  k: {shape: [6, 4], placement: sharded(0)}
  v: {shape: [6, 4], placement: sharded(0)}
steps:
  - per_rank:
      - n: shape(q, 0)
      - num, den: [0, 0]
      - repeat: size()
        as: i
        steps:
          - s: q @ transpose(k)
          - masked: where(unsqueeze(arange(n), 1) >= arange(n), s, -1e9)  # the cause
          - p: exp(masked)
          - num: num + p @ v
          - den: den + sum(p, dim=1, keepdim=true)
          - k, v: shift(k, v)
      - out: assume(num / den, sharded(0))
outputs: [out]
