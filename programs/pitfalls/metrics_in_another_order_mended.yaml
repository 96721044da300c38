# Mended: all ranks make their calls in one order, as with `sorted(metrics)`.
expect_verdict: verified
mesh: 4
inputs:
  logits: {shape: [8 * size(), 3], placement: sharded(0)}
  labels: {shape: [8 * size()], init: randint, high: 3, placement: sharded(0)}
steps:
  - per_rank:
      - loss: cross_entropy(logits, labels)
      - accuracy: mean(cast(argmax(logits, -1) == labels, like=logits))
      - accuracy: all_reduce(accuracy, op=avg)
      - loss: all_reduce(loss, op=avg)
outputs: [loss, accuracy]
