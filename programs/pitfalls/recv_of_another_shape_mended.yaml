# Mended: the buffer has the shape of this batch.
expect_verdict: verified
mesh: 4
params: {ROWS: 3}
inputs:
  x: {shape: [ROWS, 5], placement: replicated}
  ws: {shape: [size(), 5, 5], std: 0.5, placement: sharded(0)}
steps:
  - per_rank:
      - h: x if rank() == 0 else recv(like=zeros([shape(x, 0), 5]), src=rank() - 1)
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
