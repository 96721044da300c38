# A mesh arranges the ranks in a grid.
#
# A mesh is a grid of ranks with named axes, like PyTorch's DeviceMesh. So far
# every mesh has had one axis. This one has two:
#
#                 col=0     col=1     col=2
#     row=0       rank 0    rank 1    rank 2
#     row=1       rank 3    rank 4    rank 5
#
# A collective with axis=col runs separately in each group of ranks that differ
# only in `col`: among ranks 0, 1 and 2, and among ranks 3, 4 and 5. In PyTorch
# you would pass group=mesh["col"].get_group(). In the output, see that a tensor
# has one placement for each axis.
mesh: {row: 2, col: 3}
inputs:
  x:
    data: [[1, 2, 3], [10, 20, 30]]
    # The matrix is split along both dimensions, so each rank has one entry.
    placement: {row: sharded(0), col: sharded(1)}
steps:
  # This all_reduce runs in two groups of three ranks.
  - across: all_reduce(sum(x, dim=1), axis=col)   # 6 | 6 | 6 | 60 | 60 | 60
  # This one runs in three groups of two ranks.
  - down: all_reduce(sum(x, dim=0), axis=row)     # 11 | 22 | 33 | 11 | 22 | 33
  # Without `axis`, all six ranks form one group.
  - total: all_reduce(sum(x))                     # 66 on every rank
expect:
  across: {data: [6, 60]}
  down: {data: [11, 22, 33]}
  total: {data: 66}

# Try: In the first step, change `axis=col` to `axis=row`. The program is
#   refused, because the partial sums of a row are spread along `col`.
# Try: Run with `--mesh row=1,col=2`. The steps are correct on any mesh that has
#   these two axes.
