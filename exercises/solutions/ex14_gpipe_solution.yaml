# A stage can start the next micro-batch as soon as it has sent one on.
steps:
  - xs, targets: chunk(x, MICRO), chunk(target, MICRO)
  - loss: 0
  - repeat: MICRO
    as: m
    steps:
      - h: xs[m]
      - repeat: size()
        as: s
        steps:
          # The send is outside `recompute`, or it would be repeated too.
          - received: send(h, to=s)
          - h: recompute(block(received, ups[s], downs[s]))
      # The micro-batches are equally large, so the mean of their means is the
      # mean of the batch.
      - loss: loss + mean((h - targets[m]) ** 2) / MICRO
  # All the backward passes follow. Each computes one hidden layer again.
  - d_ups, d_downs: grad(loss, ups, downs)
