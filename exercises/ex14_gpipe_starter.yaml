# Write your answer to ex14_gpipe.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex14_gpipe_starter.yaml \
#     --exercise ex14_gpipe.yaml --show
#   spmdrun grade ex14_gpipe.yaml ex14_gpipe_starter.yaml
steps:
  # TODO: these steps give the right values, but the whole batch moves as one.
  # Only one stage works at a time, and each stage needs too much memory. Loop
  # over micro-batches: `chunk(x, MICRO)` gives a list of them.
  - h: x
  - repeat: size()
    as: s
    steps:
      # TODO: do not keep the hidden layer for the backward pass, and do not
      # send anything twice.
      - h: block(send(h, to=s), ups[s], downs[s])
  # TODO: combine the losses of the micro-batches into the loss of the batch.
  - loss: mean((h - target) ** 2)
  - d_ups, d_downs: grad(loss, ups, downs)
