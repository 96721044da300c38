# Run a GPipe pipeline in little memory.
#
# Start: each of four ranks is a stage. Stage s holds `ups[s]` and `downs[s]`,
# the weights of one residual block with a wide hidden layer. The first stage
# holds the batch `x`, and the last stage holds `target`.
#
# Goal: split the batch into MICRO micro-batches. Run all their forward passes,
# and then all their backward passes. `loss` is the loss of the whole batch, and
# must end on the last stage. The gradients `d_ups` and `d_downs` must end as
# sharded(0), like the weights.
#
# Allowed: send, with recv if you use a per_rank block.
#
# Budget: `memory` limits the peak on any one rank. It is not enough to hold the
# hidden layer of the whole batch, so do as the GPipe paper does: keep only a
# stage's input for each micro-batch, and compute the rest again in the backward
# pass. `bytes` is enough for the activations to pass each boundary between
# stages once, and for their gradients to come back. `rank_flops` is enough for
# a stage to run its own block forward twice and backward once. The budget does
# not check the order of the passes, so look at the timeline that --html draws.
#
# Lessons 7, 20, 24 and 31 help.
mesh: {pp: 4}
params: {MICRO: 8, ROWS: 256, D: 4, HIDDEN: 128, LAST: size() - 1}
inputs:
  x: {shape: [ROWS, D], placement: on(0)}
  target: {shape: [ROWS, D], placement: on(LAST)}
  ups: {shape: [size(), D, HIDDEN], std: 0.5, placement: sharded(0)}
  downs: {shape: [size(), HIDDEN, D], std: 0.05, placement: sharded(0)}
functions:                    # your answer may call this function
  block(h, up, down):
    - return: h + tanh(h @ up) @ down
reference:
  - h: x
  - repeat: size()
    as: s
    steps:
      - h: block(h, ups[s], downs[s])
  - loss: mean((h - target) ** 2)
  - d_ups, d_downs: grad(loss, ups, downs)
outputs: [loss, d_ups, d_downs]
expect:
  loss: {placement: on(LAST)}
  d_ups: {placement: sharded(0)}
  d_downs: {placement: sharded(0)}
allow: [send]
budget:
  memory: 4 * ROWS * HIDDEN   # as much as the hidden layer of the whole batch
  bytes: 4 * 2 * LAST * ROWS * D
  rank_flops: 8 * ROWS * 2 * D * HIDDEN
