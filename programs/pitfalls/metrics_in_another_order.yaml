# Ranks reduce metrics in different orders.
#
# Each rank computes a loss and an accuracy, and averages each of them with a
# dist.all_reduce. Collectives are matched by the order of the calls, and not by
# the names of the variables.
#
# Rank 0 reduces its metrics in a different order from the others, which can
# happen when each rank loops over its own dictionary. The shapes agree, so
# nothing hangs, but losses are averaged with accuracies. spmdrun reports a
# mismatch.
expect_verdict: mismatch
mesh: 4
inputs:
  logits: {shape: [8 * size(), 3], placement: sharded(0)}
  labels: {shape: [8 * size()], init: randint, high: 3, placement: sharded(0)}
steps:
  - per_rank:
      - loss: cross_entropy(logits, labels)
      - correct: argmax(logits, -1) == labels
      - accuracy: mean(cast(correct, like=logits))
      - if: rank() == 0
        steps:
          - accuracy: all_reduce(accuracy, op=avg)
          - loss: all_reduce(loss, op=avg)
        else:
          - loss: all_reduce(loss, op=avg)
          - accuracy: all_reduce(accuracy, op=avg)
outputs: [loss, accuracy]
