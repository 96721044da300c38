# Fixed: all ranks reduce in the same order.
#
# Each rank computes a loss and an accuracy, and averages each of them with a
# dist.all_reduce. Collectives are matched by the order of the calls, and not by
# the names of the variables.
#
# Every rank reduces the accuracy first. In Python, looping over sorted(metrics)
# ensures this.
expect_verdict: verified
mesh: 4
inputs:
  logits: {shape: [8 * size(), 3], placement: sharded(0)}
  labels: {shape: [8 * size()], init: randint, high: 3, placement: sharded(0)}
steps:
  - per_rank:
      - loss: cross_entropy(logits, labels)
      - correct: argmax(logits, -1) == labels
      - accuracy: mean(cast(correct, like=logits))
      - accuracy: all_reduce(accuracy, op=avg)
      - loss: all_reduce(loss, op=avg)
outputs: [loss, accuracy]
