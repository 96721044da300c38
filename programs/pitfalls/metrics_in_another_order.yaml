# Each rank averages its metrics in the order of its own dictionary, and rank 0 filled that in another order.
# Calls pair up by their order, whatever their names. The shapes agree, so nothing hangs: losses are added to accuracies.
expect_verdict: mismatch
mesh: 4
inputs:
  logits: {shape: [8 * size(), 3], placement: sharded(0)}
  labels: {shape: [8 * size()], init: randint, high: 3, placement: sharded(0)}
steps:
  - per_rank:
      - loss: cross_entropy(logits, labels)
      - accuracy: mean(cast(argmax(logits, -1) == labels, like=logits))
      - if: rank() == 0
        steps:
          - accuracy: all_reduce(accuracy, op=avg)
          - loss: all_reduce(loss, op=avg)
        else:
          - loss: all_reduce(loss, op=avg)
          - accuracy: all_reduce(accuracy, op=avg)
outputs: [loss, accuracy]
