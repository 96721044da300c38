# 1F1B (one forward, one backward): a pipeline schedule that saves memory.
#
# After a warm-up, each stage alternates between a forward pass and a backward
# pass. The bubble, which is the share of the time that a stage is idle, is the
# same as in GPipe (lesson 31), with size() as the number of stages:
#
#   bubble = (size() - 1) / (MICRO + size() - 1)
#
# But GPipe keeps the activations of all MICRO micro-batches at once, while here
# stage r keeps those of at most size() - r. Each rank runs the per_rank block
# with its own rank(), as each process of a torch.distributed script does.
mesh: {pp: 4}
params: {MICRO: 8, ROWS: 4, D: 16}
inputs:
  x: {shape: [MICRO, ROWS, D], placement: replicated}
  ws: {shape: [size(), D, D], std: 0.3, placement: sharded(0)}
functions:
  # `held` lists the activations that still need their backward pass.
  # `sending` is the handle of the latest send. In the steady state, two
  # neighbours send to each other at the same time, so a rank waits for its send
  # only after its next recv.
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
    # A gradient does not pass through recv, so the rank sends dh back itself.
    - dh, new_dw: grad(sum(oldest.out * detach(d_out)), oldest.h, w)
    - sending: send(dh, dst=rank() - 1, async=true) if rank() > 0 else []
    - return: held[1:], dw + new_dw, sending
steps:
  - per_rank:
      - ahead: minimum(size() - 1 - rank(), MICRO)
      - held, loss, dws, sending: "[], 0, 0, []"
      - repeat: ahead               # warm-up: only forward passes
        as: m
        steps:
          - held, loss, sending: forward(x[m], ws, held, loss, sending)
      - repeat: MICRO - ahead       # steady state: one forward, one backward
        as: m
        steps:
          - held, loss, sending: forward(x[ahead + m], ws, held, loss, sending)
          - held, dws, sending: backward(ws, held, dws, sending)
      - repeat: ahead               # cool-down: only backward passes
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

# Try: change `+ 1, async=true` to `+ 1`, and change `- 1, async=true` to `- 1`.
#   Two neighbours would then both block in a send, so the program is refused.
# Try: `--html page.html`, and compare the timeline with that of lesson 31.
#   The bubble is 3/11, and the backward passes start much earlier.
# Try: `spmdrun plan` with `--set D=4096 --set ROWS=8192 --set MICRO=32`, and
#   note the memory that it predicts.
# Try: the same `spmdrun plan` with `--set D=4096 --set ROWS=8192 --set MICRO=32`,
#   but change `size() - 1 - rank()` to `MICRO`. Every forward pass is then part
#   of the warm-up, as in GPipe. The time is about the same, but the program
#   needs more than twice the memory.
