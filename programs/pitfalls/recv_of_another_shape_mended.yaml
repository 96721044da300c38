# Fixed: the buffer has this batch's shape.
#
# Each stage of a pipeline receives activations into a buffer (dist.recv), as in
# lesson 40. A message does not carry its shape, so the receiver has to know it.
# A full batch has 8 rows, but this last batch of the epoch has only 3.
#
# The receiver takes the number of rows from the current batch.
expect_verdict: verified
mesh: 4
params: {ROWS: 3, FULL_BATCH: 8}
inputs:
  x: {shape: [ROWS, 5], placement: replicated}
  ws: {shape: [size(), 5, 5], std: 0.5, placement: sharded(0)}
steps:
  - per_rank:
      - buffer: zeros([shape(x, 0), 5])
      - h: x if rank() == 0 else recv(like=buffer, src=rank() - 1)
      - h: tanh(h @ ws[0])
      - if: rank() < size() - 1
        steps:
          - _: send(h, dst=rank() + 1)
        else:
          - y: h
reference:
  - y: x
  - repeat: size()
    as: s
    steps:
      - y: tanh(y @ ws[s])
outputs: [y]
