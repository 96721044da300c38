# A reshape stands where the all_to_all back to the sequence belongs.
expect_verdict: mismatch
mesh: {sp: 2}
inputs:
  x: {shape: [4, 4, 3], placement: sharded(1)}
  wo: {shape: [3, 3], placement: replicated}
steps:
  - per_rank:
      - heads: all_to_all(x, dim=0, concat_dim=1)
      - o: attention(heads, heads, heads, causal=true)
      - back: reshape(o, shape(x))  # the cause
      - y: assume(x + back @ wo, sharded(1))
outputs: [y]
