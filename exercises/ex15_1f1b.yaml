# Schedule a language model with 1F1B.
#
# Start: each of four ranks is a stage, and stage s holds the weight `ws[s]`.
# The first stage also holds `tokens` and the embedding `table`. The last stage
# also holds `labels` and the output weight `head`. `tokens[m]` and `labels[m]`
# are micro-batch m.
#
# Goal: compute the loss and all the gradients with the schedule 1F1B ("one
# forward, one backward"). Stage s first runs 3 - s forward passes, then
# alternates forward and backward passes, and finally runs the backward passes
# that remain. `d_table` must end on the first stage, `loss` and `d_head` on the
# last stage, and `d_ws` as sharded(0).
#
# Allowed: send and recv.
#
# Budget: `memory` limits the peak on any one rank. It is not enough to keep an
# activation for every micro-batch, as GPipe does. `bytes` is enough for the
# activations to pass each boundary between stages once, and for their gradients
# to come back. `rank_flops` is enough for a stage to run its own layers. The
# budget cannot tell 1F1B from a schedule that finishes each micro-batch before
# it starts the next, so look at the timeline that --html draws: in the middle,
# all four stages should be busy.
#
# Lessons 31 and 40 help, and so does the pitfall all_send_first.
mesh: {pp: 4}
params: {MICRO: 32, ROWS: 32, D: 16, VOCAB: 10, LAST: size() - 1}
inputs:
  tokens: {shape: [MICRO, ROWS], init: randint, high: VOCAB, placement: on(0)}
  table: {shape: [VOCAB, D], placement: on(0)}
  ws: {shape: [size(), D, D], std: 0.3, placement: sharded(0)}
  head: {shape: [D, VOCAB], std: 0.5, placement: on(LAST)}
  labels: {shape: [MICRO, ROWS], init: randint, high: VOCAB,
           placement: on(LAST)}
reference:
  - h: embedding(reshape(tokens, [-1]), table)
  - repeat: size()
    as: s
    steps:
      - h: tanh(h @ ws[s])
  - loss: cross_entropy(h @ head, reshape(labels, [-1]))
  - d_table, d_ws, d_head: grad(loss, table, ws, head)
outputs: [loss, d_table, d_ws, d_head]
expect:
  loss: {placement: on(LAST)}
  d_table: {placement: on(0)}
  d_ws: {placement: sharded(0)}
  d_head: {placement: on(LAST)}
allow: [send]
budget:
  memory: 4 * MICRO * ROWS * D      # one activation for every micro-batch
  bytes: 4 * 2 * LAST * MICRO * ROWS * D
  rank_flops: 8 * MICRO * ROWS * D * (D + VOCAB)
