# Cross-entropy over a sharded vocabulary.
#
# A language model's last layer gives a logit for every word of the vocabulary.
# With tensor parallelism, each rank computes the logits of some of the words.
# Gathering them all would be expensive, and it is not necessary.
#
# The loss of a row is log(sum(exp(logits))) - logits[label]. That needs only
# three numbers from the whole row: its largest logit, its sum of exponentials
# and the logit of its label. An all_reduce can provide each of them. PyTorch's
# loss_parallel() also computes the loss without gathering the logits.
#
# In the output, see that the collectives carry only vectors with one entry for
# each row.
mesh: {tp: 4}
params: {ROWS: 6, V: 50}   # V is the size of the vocabulary.
inputs:
  h: {shape: [ROWS, 8], placement: replicated}
  head: {shape: [8, V], placement: sharded(1)}
  labels: {shape: [ROWS], init: randint, high: V, placement: replicated}
steps:
  - logits: h @ head
  # Subtracting the largest logit keeps exp from overflowing. It does not change
  # the loss, so it needs no gradient and is detached.
  - own_max: max(detach(logits), dim=1, keepdim=true)
  - shifted: logits - all_reduce(own_max, op=max)
  - total: sum(exp(shifted), dim=1)
  # This is zero on every rank but the one whose shard contains the label.
  - picked: sum(shifted * one_hot(labels, V), dim=1)
  - total, picked: all_reduce(total, picked)
  - loss: mean(log(total) - picked)
  - dhead: grad(loss, head)
outputs: [dhead]
expect:
  loss: {equals: "cross_entropy(logits, labels)"}

# Try: Run with `--set V=5000`. There are 100 times as many logits, but the
#   traffic stays the same.
