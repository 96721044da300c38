# Ranks start from different weights.
#
# Each rank initializes its own random weights, so the placement of w is
# `varying` (lesson 13). Data parallel training (lesson 17) needs the same
# weights on all ranks.
#
# The gradients are averaged, so every rank applies the same update, but to
# different weights. The copies never become equal. spmdrun reports a mismatch,
# and points to the input w.
expect_verdict: mismatch
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: varying}
steps:
  - per_rank:
      - loss: mean(tanh(x @ w))
      - w: w - 0.1 * all_reduce(grad(loss, w), op=avg)
outputs: [w]
