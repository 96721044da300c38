# Interleaved 1F1B, as in Megatron: each rank has CHUNKS virtual stages, and the bubble shrinks by that factor.
# Rank r has the layers r, r + size() and so on, so a micro-batch goes round the ring CHUNKS times, and the traffic
# grows as much. A rank takes size() micro-batches through one chunk, and then turns to its next chunk.
mesh: {pp: 4}
params: {CHUNKS: 2, MICRO: 2 * size(), ROWS: 4, D: 16}
inputs:
  x: {shape: [MICRO, ROWS, D], placement: replicated}
  ws: {count: CHUNKS, shape: [size(), D, D], std: 0.3, placement: sharded(0)}
steps:
  - assert: MICRO % size() == 0
    message: the micro-batches go in groups of one for each rank
  - per_rank:
      - right, left, last, passes: (rank() + 1) % size(), (rank() - 1) % size(), size() - 1, MICRO * CHUNKS
      - ahead: minimum(2 * (last - rank()) + (CHUNKS - 1) * size(), passes)
      - held, sends, b, loss, dws: "[], [], 0, 0, [0] * CHUNKS"
      - repeat: passes + ahead      # the warm-up has only forward passes, and the cool-down only backward ones
        as: f
        steps:
          - forward, backward: f < passes, f >= ahead
          - up, down: f // size() % CHUNKS, CHUNKS - 1 - b // size() % CHUNKS       # the chunks of the two passes
          - starts, ends: rank() == 0 and up == 0, rank() == last and up == CHUNKS - 1
          # These and the last round's sends are one batch_isend_irecv.
          - h: recv(like=x[0], src=left, async=true) if forward and not starts else []
          - d_out: recv(like=x[0], src=right, async=true) if backward and (rank() < last or down < CHUNKS - 1) else []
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
              - d_out: 1 if rank() == last and down == CHUNKS - 1 else detach(d_out)
              - dh, dw: grad(sum(saved.out * d_out), saved.h, ws[down])
              - dws: dws[:down] + [dws[down] + dw] + dws[down + 1:]
          - sends: "[send(out, dst=right, async=true)] if forward and not ends else []"
          - sends: sends + [send(dh, dst=left, async=true)] if backward and (rank() > 0 or down > 0) else sends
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

# Try: `spmdrun plan` with `--set D=4096 --set ROWS=8192 --set CHUNKS=4`, and then with one chunk. Four chunks are four
#   times the work, but a rank is idle for little longer, so the bubble's share falls.
# Try: change `2 * (last - rank())` to `0`. A rank now waits for its first gradient before it has sent the activation
#   from which that comes. That would hang, and is refused.
