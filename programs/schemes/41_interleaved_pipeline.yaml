# Interleaved 1F1B, the pipeline schedule of Megatron-LM.
#
# Each rank holds CHUNKS separate chunks of the model, here of one layer each.
# Rank r has the layers r, r + size() and so on. A micro-batch therefore passes
# through all the ranks CHUNKS times, and the traffic grows by about that factor.
# A rank takes size() micro-batches through one chunk, and then moves on to its
# next chunk.
#
# In return, the pipeline fills and drains CHUNKS times as fast as that of
# lesson 40 would for the same model. The share of the time that a rank is idle is
#
#   bubble = (size() - 1) / (CHUNKS * MICRO + size() - 1)
mesh: {pp: 4}
params: {CHUNKS: 2, MICRO: 2 * size(), ROWS: 4, D: 16}
inputs:
  x: {shape: [MICRO, ROWS, D], placement: replicated}
  ws: {count: CHUNKS, shape: [size(), D, D], std: 0.3, placement: sharded(0)}
steps:
  - assert: MICRO % size() == 0
    message: MICRO must be a multiple of the number of ranks
  - per_rank:
      - right, left: (rank() + 1) % size(), (rank() - 1) % size()
      - last, passes: size() - 1, MICRO * CHUNKS
      - ahead: minimum(2 * (last - rank()) + (CHUNKS - 1) * size(), passes)
      - held, sends, b, loss, dws: "[], [], 0, 0, [0] * CHUNKS"
      # f counts the forward passes, and b the backward passes. The first `ahead`
      # rounds have only a forward pass, and the last have only a backward pass.
      - repeat: passes + ahead
        as: f
        steps:
          - forward, backward: f < passes, f >= ahead
          # The forward pass goes through chunk `up`, the backward through `down`.
          - up, down: f // size() % CHUNKS, CHUNKS - 1 - b // size() % CHUNKS
          - starts, ends: rank() == 0 and up == 0, rank() == last and up == CHUNKS - 1
          - has_loss: rank() == last and down == CHUNKS - 1
          # These two recvs and the previous round's sends are all in flight
          # together, as in one call of batch_isend_irecv.
          - h: recv(like=x[0], src=left, async=true) if forward and not starts else []
          - d_out: recv(like=x[0], src=right, async=true) if backward and not has_loss else []
          - h, d_out, _: wait(h), wait(d_out), wait(sends)
          - if: forward
            steps:
              - h: x[f // (size() * CHUNKS) * size() + f % size()] if starts else h
              - out: tanh(h @ ws[up][0])
              - out: mean(out ** 2) / MICRO if ends else out
              - held, loss: held + [record(h=h, out=out)], loss + out if ends else loss
          - if: backward
            steps:
              - saved, b: held[b + (2 * down - CHUNKS + 1) * size()], b + 1
              - d_out: 1 if has_loss else detach(d_out)
              - dh, dw: grad(sum(saved.out * d_out), saved.h, ws[down])
              - dws: dws[:down] + [dws[down] + dw] + dws[down + 1:]
          - sends: "[send(out, dst=right, async=true)] if forward and not ends else []"
          - sends_dh: backward and (rank() > 0 or down > 0)
          - sends: sends + [send(dh, dst=left, async=true)] if sends_dh else sends
      - _: wait(sends)
      - loss, dws: all_reduce(loss), assume(dws, sharded(0))
reference:
  - repeat: CHUNKS * size()
    as: l
    steps:
      - x: tanh(x @ ws[l // size()][l % size()])
  - loss: mean(x ** 2)
  - dws: grad(loss, ws)
outputs: [loss, dws]

# Try: `--html page.html`, and look at the timeline. The paler boxes are passes
#   through the second chunk. The bubble is 3/19, where lesson 40 has 3/11.
# Try: `spmdrun plan` with `--set D=4096 --set ROWS=8192 --set CHUNKS=4`, and
#   then with one chunk. Four chunks are four times the work, but a rank is idle
#   for only a little longer, so the bubble's share of the time falls.
# Try: change `2 * (last - rank())` to `0`. A rank then waits for its first
#   gradient before it has sent the activation that the gradient depends on.
#   The ranks would hang, so the program is refused.
