# Labels ignore the offset after a gather.
#
# In a contrastive loss (lesson 23), each rank scores its own images against the
# gathered texts of all ranks. An image's label is the position of its own text
# among the gathered texts.
#
# The labels arange(rows) were right on a single device, but now they point to
# the texts of rank 0 on every rank. spmdrun reports a mismatch in the loss, and
# points to the step that makes the labels.
expect_verdict: mismatch
mesh: 4
inputs:
  images: {shape: [24, 4], placement: sharded(0)}
  texts: {shape: [24, 4], placement: sharded(0)}
steps:
  - per_rank:
      - rows: shape(images, 0)
      - labels: arange(rows)
      - scores: images @ transpose(all_gather(texts))
      - loss: all_reduce(cross_entropy(scores, labels), op=avg)
outputs: [loss]
