# A contrastive loss gathers with gradients.
#
# A contrastive loss, as in CLIP, scores each image against every text in the
# batch, and uses cross-entropy to favour the image's own text. Each rank scores
# its own images, so it must gather the texts of all ranks. A text then affects
# the loss on every rank, and the gather must send all those gradients back to
# the rank that owns the text. That is grad=adjoint, from lesson 21. PyTorch
# Lightning writes it as self.all_gather(texts, sync_grads=True).
#
# Each rank has one image and one text here. The weights make every score 0, so
# the softmax is [0.5, 0.5]. The gradient of a score is then -0.5 for the right
# text and 0.5 for the wrong one. In the output, look for the reduce_scatter in
# the backward pass of the gather.
mesh: 2
inputs:
  images: {data: [[1], [2]], placement: sharded(0)}
  texts: {data: [[1], [3]], placement: sharded(0)}
  w_image: {data: [[2, 0]], placement: replicated}
  w_text: {data: [[0, 2]], placement: replicated}
steps:
  - per_rank:
      - image: images @ w_image                     # 2 0 | 4 0
      - text: texts @ w_text                        # 0 2 | 0 6
      - all_texts: all_gather(text, grad=adjoint)   # 0 2; 0 6 on every rank
      - scores: image @ transpose(all_texts)        # 0 0 | 0 0
      # rank() is dist.get_rank(). A rank's own texts come after those of the
      # earlier ranks.
      - rows: shape(images, 0)
      - labels: rank() * rows + arange(rows)        # 0 | 1
      - loss: cross_entropy(scores, labels, reduction=sum)
      # A text's gradient is the sum of each image times its score's gradient.
      # Text 0 gets -0.5 * 2 from rank 0 and 0.5 * 4 from rank 1, which is 1.
      # Text 1 gets -1. Multiplying by `texts` gives 1 and -3 for w_text.
      - d_image, d_text: grad(loss, w_image, w_text)
      # The loss is a sum over the batch, so the ranks' results are added.
      - loss, d_image, d_text: all_reduce(loss, d_image, d_text)
expect:
  loss: {equals: 2 * log(2.0)}
  d_image: {data: [[0, -2]]}
  d_text: {data: [[-2, 0]]}

# Try: In the gather, change `grad=adjoint` to `grad=local`. Each text now gets
#   a gradient only from its own rank. The loss and d_image are still right, but
#   d_text has -7 instead of -2, which is a mismatch.
