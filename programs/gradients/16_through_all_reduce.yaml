# Gradients through all_reduce: two cases.
#
# After an all_reduce, every rank has a copy of the total. As in lesson 15, what
# the backward pass must send depends on what the ranks did with their copies.
#
# In the output, find the two rows for the gradient of all_reduce. The first is
# another all_reduce, and the second sends nothing.
mesh: 3
inputs:
  x: {data: [1, 2, 3], placement: sharded(0)}      # 1 | 2 | 3
  w: {data: [1, 10, 100], placement: sharded(0)}   # 1 | 10 | 100
steps:
  # Case 1: each rank uses the total on its own data, as nn.SyncBatchNorm does
  # with the batch mean. On each rank the gradient of `a` is that rank's w.
  # Every entry of x affects all three copies of `a`, so the backward pass adds
  # 1, 10 and 100 with an all_reduce.
  - a: all_reduce(sum(x))           # 6 on every rank
  - loss_a: sum(a * w)              # 6 | 60 | 600
  - dx_different: grad(loss_a, x)   # 111 | 111 | 111
  # Case 2: all ranks do the same work with the total, as they do after a
  # row-parallel matrix product (lesson 11). Each already has the complete
  # gradient, 2 * b.
  - b: all_reduce(sum(x))           # 6 on every rank
  - loss_b: b * b                   # 36 on every rank
  - dx_same: grad(loss_b, x)        # 12 | 12 | 12
expect:
  dx_different: {data: [111, 111, 111], placement: sharded(0)}
  dx_same: {data: [12, 12, 12], placement: sharded(0)}

# Try: In the input w, change `100], placement: sharded(0)` to
#   `100], placement: replicated`. The ranks then do the same work in both
#   cases, and the backward all_reduce disappears.
