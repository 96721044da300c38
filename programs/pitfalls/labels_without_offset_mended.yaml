# Fixed: the labels include the rank's offset.
#
# In a contrastive loss (lesson 23), each rank scores its own images against the
# gathered texts of all ranks. An image's label is the position of its own text
# among the gathered texts.
#
# The texts of rank r start at position r * rows, so its labels start there too.
expect_verdict: verified
mesh: 4
inputs:
  images: {shape: [24, 4], placement: sharded(0)}
  texts: {shape: [24, 4], placement: sharded(0)}
steps:
  - per_rank:
      - rows: shape(images, 0)
      - labels: rank() * rows + arange(rows)
      - scores: images @ transpose(all_gather(texts))
      - loss: all_reduce(cross_entropy(scores, labels), op=avg)
outputs: [loss]
