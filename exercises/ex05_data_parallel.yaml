# Take a data-parallel training step.
#
# Start: four ranks hold 8, 8, 8 and 6 samples. A sample has a row of `x`, a
# `target`, and an `importance` that says how much its error counts. Every rank
# holds a copy of the weights `w1` and `w2`.
#
# Goal: take one step of gradient descent on the weighted mean of the squared
# errors of the whole batch. `loss`, `new_w1` and `new_w2` must all end as
# replicated, so every rank holds a copy.
#
# Allowed: all_reduce, which is all that you need. If you have read lesson 17,
# you may also use sync_grad.
#
# Budget: `bytes` limits the total traffic. It is enough to all-reduce each
# gradient once, and a few single numbers. `rank_flops` limits the arithmetic
# that any one rank does in matrix products to about what its own samples need.
#
# Lessons 17 and 18 help.
mesh: {dp: 4}
params: {ROWS: 30, IN: 5, HIDDEN: 4, LR: 0.1}
inputs:
  x: {shape: [ROWS, IN], placement: sharded(0)}
  target: {shape: [ROWS, 1], placement: sharded(0)}
  importance: {shape: [ROWS, 1], init: uniform, low: 0.1, high: 2,
               placement: sharded(0)}
  w1: {shape: [IN, HIDDEN], std: 0.5, placement: replicated}
  w2: {shape: [HIDDEN, 1], placement: replicated}
reference:                    # what a single device computes
  - errors: (tanh(x @ w1) @ w2 - target) ** 2
  - loss: sum(importance * errors) / sum(importance)
  - dw1, dw2: grad(loss, w1, w2)
  - new_w1: w1 - LR * dw1
  - new_w2: w2 - LR * dw2
outputs: [loss, new_w1, new_w2]
expect:
  loss: {placement: replicated}
  new_w1: {placement: replicated}
  new_w2: {placement: replicated}
allow: [all_reduce, sync_grad]
budget:                       # an f32 number takes 4 bytes
  bytes: 4 * 2 * (size() - 1) * (IN * HIDDEN + HIDDEN + 5)
  rank_flops: 6 * ceil(ROWS / size()) * (IN * HIDDEN + HIDDEN)
