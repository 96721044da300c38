# A pipeline's stages send in bf16, and receive into a buffer of the default type.
# A message does not carry its type. The receiver waits for twice the bytes, or reads each two numbers as one.
expect_verdict: refused
expect_error: would-hang
mesh: 4
params: {ROWS: 3}
inputs:
  x: {shape: [ROWS, 5], placement: replicated}
  ws: {shape: [size(), 5, 5], std: 0.5, placement: sharded(0)}
steps:
  - per_rank:
      - h: x if rank() == 0 else recv(like=x, src=rank() - 1)
      - h: tanh(h @ ws[0])
      - if: rank() < size() - 1
        steps:
          - _: send(cast(h, bf16), dst=rank() + 1)
        else:
          - y: h
reference:
  - y: x
  - repeat: size()
    as: s
    steps:
      - y: tanh(y @ ws[s])
outputs: [y]
