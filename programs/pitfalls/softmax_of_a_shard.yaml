# Softmax sees only a shard of each row.
#
# The logits are sharded by vocabulary (lesson 28), so each of the four ranks
# has a quarter of every row. The probabilities of a whole row should sum to 1.
#
# Each rank applies softmax to its own shard. Every shard then sums to 1, and
# the whole row sums to 4. spmdrun reports a mismatch.
expect_verdict: mismatch
mesh: {tp: 4}
inputs:
  logits: {shape: [3, 24], placement: sharded(1)}
steps:
  - per_rank:
      - probs: softmax(logits)
      - probs: assume(probs, sharded(1))
outputs: [probs]
