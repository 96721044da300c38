# Stage s holds the activations of at most 4 - s micro-batches at a time.
#
# `state` is what a stage carries from one pass to the next: the micro-batches
# that await their backward pass, the sums so far, and the last send. A stage
# waits for that send only after its next recv, because two neighbours send to
# each other at the same time.
functions:
  forward(m, tokens, table, ws, head, labels, held, loss, sending):
    - if: rank() == 0
      steps:
        - h: embedding(tokens[m], table)
      else:
        - h: recv(like=zeros([ROWS, D]), src=rank() - 1)
    - _: wait(sending)
    - out: tanh(h @ ws[0])
    - if: rank() == LAST
      steps:
        - out, sending: cross_entropy(out @ head, labels[m]) / MICRO, []
        - loss: loss + out
      else:
        - sending: send(out, dst=rank() + 1, async=true)
    - return: held + [record(h=h, out=out)], loss, sending
  backward(table, ws, head, held, sums, sending):
    - h, out: held[0].h, held[0].out
    - d_out: 1 if rank() == LAST else recv(like=out, src=rank() + 1)
    - _: wait(sending)
    # The gradient of this scalar is what out.backward(d_out) gives in PyTorch.
    - scalar: sum(out * detach(d_out))
    - d_table, d_ws, d_head: sums
    - if: rank() == 0
      steps:
        - dw, more: grad(scalar, ws, table)
        - d_table, sending: d_table + more, []
      else:
        - if: rank() == LAST
          steps:
            - dw, dh, more: grad(scalar, ws, h, head)
            - d_head: d_head + more
          else:
            - dw, dh: grad(scalar, ws, h)
        - sending: send(dh, dst=rank() - 1, async=true)
    - return: held[1:], [d_table, d_ws + dw, d_head], sending
steps:
  - per_rank:
      - ahead: LAST - rank()
      - held, loss, sums, sending: "[], 0, [0, 0, 0], []"
      - repeat: ahead                 # warm-up: forward passes only
        as: m
        steps:
          - held, loss, sending:
              forward(m, tokens, table, ws, head, labels, held, loss, sending)
      - repeat: MICRO - ahead         # one forward pass, one backward pass
        as: i
        steps:
          - m: ahead + i
          - held, loss, sending:
              forward(m, tokens, table, ws, head, labels, held, loss, sending)
          - held, sums, sending: backward(table, ws, head, held, sums, sending)
      - repeat: ahead                 # cool-down: backward passes only
        steps:
          - held, sums, sending: backward(table, ws, head, held, sums, sending)
      - _: wait(sending)
      - d_table: assume(sums[0], on(0))
      - d_ws: assume(sums[1], sharded(0))
      - d_head: assume(sums[2], on(LAST))
      - loss: assume(loss, on(LAST))
