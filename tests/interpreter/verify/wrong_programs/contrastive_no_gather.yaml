# A contrastive loss sees only the rank's own negatives.
expect_verdict: mismatch
mesh: 2
inputs:
  a: {shape: [8, 4], placement: sharded(0)}
  b: {shape: [8, 4], placement: sharded(0)}
steps:
  - per_rank:
      - logits: a @ transpose(b)  # the cause
      - loss: mean(logsumexp(logits, dim=1))
      - loss: all_reduce(loss, op=avg)
outputs: [loss]
