# Gradients through all_gather: two cases.
#
# After an all_gather, every rank has a copy of the whole tensor. What the
# backward pass must send depends on what the ranks did with their copies.
#
# In the output, find the two rows for the gradient of all_gather. The first is
# a reduce_scatter, and the second sends nothing.
mesh: 2
inputs:
  x: {data: [1, 2, 3, 4], placement: sharded(0)}   # 1 2 | 3 4
  w:                                               # 1 2 3 4 | 10 20 30 40
    data: [[1, 10], [2, 20], [3, 30], [4, 40]]
    placement: sharded(1)
steps:
  # Case 1: the ranks do different work, because each has its own column of w.
  # On each rank the gradient of `a` is that column, which is only a partial sum
  # of the true gradient. A reduce_scatter adds the two columns, and gives each
  # rank the entries that belong to its shard of x.
  - a: all_gather(x)                # 1 2 3 4 on every rank
  - loss_a: sum(a @ w)              # 30 | 300
  - dx_different: grad(loss_a, x)   # 11 22 | 33 44
  # Case 2: the ranks do the same work. Each computes the complete gradient,
  # 2 * b, and keeps its own slice of it.
  - b: all_gather(x)                # 1 2 3 4 on every rank
  - loss_b: sum(b * b)              # 30 on every rank
  - dx_same: grad(loss_b, x)        # 2 4 | 6 8
expect:
  dx_different: {data: [11, 22, 33, 44], placement: sharded(0)}
  dx_same: {data: [2, 4, 6, 8], placement: sharded(0)}

# spmdrun chooses the case from the placements. In a PyTorch script you have to
# choose it yourself, as lesson 21 shows.

# Try: In the placement of w, change `sharded(1)` to `replicated`. The ranks
#   then do the same work in both cases, and the reduce_scatter disappears.
