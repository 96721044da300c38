# Fixed: both ends use the same dtype.
#
# Each stage of a pipeline sends its activations in bf16 to save bytes, and the
# next stage receives them into a buffer (dist.recv), as in lesson 40. A message
# does not carry its dtype, so the receiver has to know it.
#
# The buffer is in bf16 too, and the receiver converts the values after they
# have arrived.
expect_verdict: verified
mesh: 4
params: {ROWS: 3}
inputs:
  x: {shape: [ROWS, 5], placement: replicated}
  ws: {shape: [size(), 5, 5], std: 0.5, placement: sharded(0)}
steps:
  - per_rank:
      - buffer: cast(zeros_like(x), bf16)
      - h: x if rank() == 0 else recv(like=buffer, src=rank() - 1)
      - h: cast(h, like=x)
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
