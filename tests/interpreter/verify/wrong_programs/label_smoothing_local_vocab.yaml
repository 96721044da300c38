# Label smoothing is worked out from the rank's own share of the vocabulary.
expect_verdict: mismatch
mesh: {tp: 2}
inputs:
  ids: {shape: [6], init: randint, high: 8, placement: replicated}
  logits: {shape: [6, 8], placement: sharded(1)}
steps:
  - per_rank:
      - n: shape(logits, 1)
      - top: all_reduce(max(logits, dim=1, keepdim=true), op=max)
      - shifted: logits - top
      - logp: shifted - log(all_reduce(sum(exp(shifted), dim=1, keepdim=true)))
      - hot: unsqueeze(ids, 1) == arange(n) + rank() * n
      - nll: -all_reduce(sum(logp * hot, dim=1))
      - smoothing: 0.1 * n / (n - 1)  # the cause
      - loss: mean((1 - smoothing) * nll - smoothing * all_reduce(mean(logp, dim=1), op=avg))
outputs: [loss]
