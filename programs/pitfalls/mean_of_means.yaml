# Means of uneven batches are averaged.
#
# The loss should be the mean over a batch of 251 rows. The shards are uneven
# (lesson 9): seven ranks have 32 rows, and the last has 27.
#
# Each rank takes the mean of its own rows, and the gradients are averaged, as
# DDP does. Every rank then counts equally, so each row of the last rank counts
# for more than the other rows. spmdrun reports a mismatch in dw.
expect_verdict: mismatch
mesh: 8
inputs:
  x: {shape: [251, 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - loss: mean(tanh(x @ w))
      - dw: all_reduce(grad(loss, w), op=avg)
outputs: [dw]
