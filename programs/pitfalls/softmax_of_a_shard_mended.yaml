# Fixed: softmax is normalized over all ranks.
#
# The logits are sharded by vocabulary (lesson 28), so each of the four ranks
# has a quarter of every row. The probabilities of a whole row should sum to 1.
#
# Two all_reduces give the largest logit and the sum of the exponentials for the
# whole row.
expect_verdict: verified
mesh: {tp: 4}
inputs:
  logits: {shape: [3, 24], placement: sharded(1)}
steps:
  - per_rank:
      - top: all_reduce(max(logits, dim=1, keepdim=true), op=max)
      - exps: exp(logits - top)
      - probs: exps / all_reduce(sum(exps, dim=1, keepdim=true))
      - probs: assume(probs, sharded(1))
outputs: [probs]
