# 1F1B: a stage alternates forward and backward passes, and so holds only a few micro-batches.
# The bubble is GPipe's. But GPipe keeps the activations of all MICRO micro-batches, and here stage r keeps at most
# size() - r. Each rank runs this script in its own way, as a process of torch.distributed would.
mesh: {pp: 4}
params: {MICRO: 8, ROWS: 4, D: 16}
inputs:
  x: {shape: [MICRO, ROWS, D], placement: replicated}
  ws: {shape: [size(), D, D], std: 0.3, placement: sharded(0)}
functions:
  # In the steady state, neighbours send to each other at once. So a send is waited for only after the next recv.
  forward(batch, w, held, loss, sending):
    - h: batch if rank() == 0 else recv(like=batch, src=rank() - 1)
    - _: wait(sending)
    - out: tanh(h @ w[0])
    - if: rank() == size() - 1
      steps:
        - out, sending: mean(out ** 2) / MICRO, []
        - loss: loss + out
      else:
        - sending: send(out, dst=rank() + 1, async=true)
    - return: held + [record(h=h, out=out)], loss, sending
  backward(w, held, dw, sending):
    - oldest: held[0]
    - d_out: 1 if rank() == size() - 1 else recv(like=oldest.out, src=rank() + 1)
    - _: wait(sending)
    - dh, term: grad(sum(oldest.out * detach(d_out)), oldest.h, w)      # it stops at recv, so dh is sent back by hand
    - sending: send(dh, dst=rank() - 1, async=true) if rank() > 0 else []
    - return: held[1:], dw + term, sending
steps:
  - per_rank:
      - ahead: minimum(size() - 1 - rank(), MICRO)
      - held, loss, dws, sending: "[], 0, 0, []"
      - repeat: ahead               # warm-up
        as: m
        steps:
          - held, loss, sending: forward(x[m], ws, held, loss, sending)
      - repeat: MICRO - ahead       # steady state
        as: m
        steps:
          - held, loss, sending: forward(x[ahead + m], ws, held, loss, sending)
          - held, dws, sending: backward(ws, held, dws, sending)
      - repeat: ahead               # cool-down
        steps:
          - held, dws, sending: backward(ws, held, dws, sending)
      - _: wait(sending)
      - loss, dws: all_reduce(loss), assume(dws, sharded(0))
reference:
  - repeat: size()
    as: s
    steps:
      - x: tanh(x @ ws[s])
  - loss: mean(x ** 2)
  - dws: grad(loss, ws)
outputs: [loss, dws]

# Try: change `+ 1, async=true` to `+ 1`, and change `- 1, async=true` to `- 1`. That would hang, and is refused.
# Try: `spmdrun plan` with `--set D=4096 --set ROWS=8192 --set MICRO=32`, and note the memory.
# Try: the same `spmdrun plan` with `--set D=4096 --set ROWS=8192 --set MICRO=32`, but change `size() - 1 - rank()` to
#   `MICRO`. All is warm-up and cool-down, which is GPipe: about the same time, and over twice the memory.
