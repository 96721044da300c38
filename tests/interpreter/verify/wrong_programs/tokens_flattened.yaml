# A balance loss multiplies two local means, of tokens whose batch and sequence are merged.
expect_verdict: mismatch
mesh: {sp: 2}
inputs:
  x: {shape: [2, 4, 3], placement: sharded(1)}
  router: {shape: [3, 4], placement: replicated}
steps:
  - per_rank:
      - tokens: reshape(x, [-1, 3])
      - probs: softmax(tokens @ router)
      - share: mean(probs ** 2, dim=0)
      - aux: all_reduce(sum(share * mean(probs, dim=0)), op=avg)  # the cause
outputs: [aux]
