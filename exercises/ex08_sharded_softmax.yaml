# Take a softmax over sharded classes.
#
# Start: `logits` has a row for each sample and a column for each class. Four
# ranks hold 13, 13, 13 and 11 of the columns. The logits are large, so
# exp(logits) overflows in f32.
#
# Goal: compute two results without collecting the logits.
#   `probabilities` is the softmax of each row. It must end as sharded(1).
#   `entropy` has the entropy of each row. It must end as replicated.
#
# Allowed: all_reduce and all_gather.
#
# Budget: `bytes` is enough to all-reduce six numbers for each row, and three
# will do. The limit does not depend on the number of classes.
#
# Lessons 4 and 28 help, and so does the pitfall softmax_of_a_shard.
mesh: {tp: 4}
params: {ROWS: 5, CLASSES: 50}
inputs:
  logits: {shape: [ROWS, CLASSES], init: uniform, low: 100, high: 108,
           placement: sharded(1)}
reference:
  - probabilities: softmax(logits, dim=1)
  - entropy: -sum(probabilities * log_softmax(logits, dim=1), dim=1)
outputs: [probabilities, entropy]
expect:
  probabilities: {placement: sharded(1)}
  entropy: {placement: replicated}
allow: [all_reduce, all_gather]
budget:
  bytes: 4 * 2 * (size() - 1) * 6 * ROWS
