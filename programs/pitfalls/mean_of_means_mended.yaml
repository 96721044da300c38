# Fixed: each rank divides by the total row count.
#
# The loss should be the mean over a batch of 251 rows. The shards are uneven
# (lesson 9): seven ranks have 32 rows, and the last has 27.
#
# Each rank divides the sum of its losses by the size of the whole batch. Its
# gradient is then a partial sum, so the all_reduce adds instead of averaging.
# Here shape(x, 0) is the rank's own row count, and its all_reduce is the total.
expect_verdict: verified
mesh: 8
inputs:
  x: {shape: [251, 5], placement: sharded(0)}
  w: {shape: [5], placement: replicated}
steps:
  - per_rank:
      - loss: sum(tanh(x @ w)) / all_reduce(shape(x, 0))
      - dw: all_reduce(grad(loss, w))
outputs: [dw]
