# A pipeline's stages receive into buffers for a full batch, but the last batch of an epoch is shorter.
# A message does not carry its shape. The receiver waits for the rest, or goes on with rows that nobody wrote.
expect_verdict: refused
expect_error: would-hang
mesh: 4
params: {ROWS: 3, FULL_BATCH: 8}
inputs:
  x: {shape: [ROWS, 5], placement: replicated}
  ws: {shape: [size(), 5, 5], std: 0.5, placement: sharded(0)}
steps:
  - per_rank:
      - h: x if rank() == 0 else recv(like=zeros([FULL_BATCH, 5]), src=rank() - 1)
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
