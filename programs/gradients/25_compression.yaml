# Compressed gradients need error feedback.
#
# A codec compresses a gradient before it is sent, as a hook given to DDP's
# register_comm_hook can. The codec topk(0.25) sends only the largest quarter of
# the entries, which here is one of four. On its own, it would never send the
# small entries.
#
# With error feedback, a rank remembers what it did not send, and adds that to
# its next gradient. A small entry then grows until it is the largest, so it
# arrives late instead of never. This is what happens on rank 0:
#
#     round    gradient + remainder    sent         new remainder
#     1         7 3 2 1                 7 0 0 0     0 3 2 1
#     2         7 6 4 2                 7 0 0 0     0 6 4 2
#     3         7 9 6 3                 0 9 0 0     7 0 6 3
#     4        14 3 8 4                14 0 0 0     0 3 8 4
#
# Run with `--watch sent` to see the sum of both ranks' messages in each round,
# and compare the bytes of the two all_reduces. The programs in
# programs/compression train a model with each codec.
mesh: 2
params: {ROUNDS: 8}
inputs:
  rows: {data: [[7, 3, 2, 1], [1, 2, 3, 7]], placement: sharded(0)}
steps:
  # The gradient is the same in every round, so that it is easy to follow.
  - g: sum(rows, dim=0)   # 7 3 2 1 | 1 2 3 7
  - exact, lossy: [0, 0]
  - repeat: ROUNDS
    steps:
      - exact: exact + all_reduce(g)
      - sent: all_reduce(g, codec=topk(0.25), feedback=true)
      - lossy: lossy + sent
expect:
  exact: {data: [64, 40, 40, 64]}
  # The single-device run does not compress, so the program has to say how large
  # a relative error is acceptable.
  lossy: {rel_error: 0.3}

# Try: In the codec's step, change `feedback=true` to `feedback=false`. The
#   small entries are never sent, so `lossy` ends as [56, 0, 0, 56], which is a
#   mismatch.
# Try: Run with `--ranks 8`. Messages that hold different entries cannot be
#   summed in transit, so every rank's message goes to every other rank. On 8
#   ranks that takes more bytes than the exact all_reduce.
