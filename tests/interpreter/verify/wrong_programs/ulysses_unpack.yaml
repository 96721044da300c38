# After an all_to_all, the blocks of the sequence are reshaped without moving the batch in front of them.
expect_verdict: mismatch
mesh: {sp: 2}
inputs:
  q: {shape: [2, 8, 4, 3], placement: sharded(1)}
steps:
  - per_rank:
      - n: size()
      - packed: permute(reshape(q, [2, -1, n, 4 // n, 3]), [2, 0, 1, 3, 4])
      - got: all_to_all(packed, dim=0, concat_dim=0)
      - heads: reshape(got, [2, 8, 4 // n, 3])  # the cause
      - t: permute(heads, [0, 2, 1, 3])
      - o: attention(t, t, t, causal=true)
      - y: assume(o, sharded(1))
outputs: [y]
