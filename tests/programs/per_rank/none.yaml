# Every collective under grad=none: a plain call, which autograd does not see.
mesh: 3
dtype: f64
inputs:
  x: {pieces: [[[3, -6, 9, 12, 0, 6]], [[15, 3, -3, 6, 21, -9]], [[-12, 18, 6, 24, 9, 3]]], placement: varying}
functions:
  # Each element and each rank has its own factor, so that a misplaced term shows.
  loss(y):
    - flat: reshape(y, [-1])
    - return: sum(flat * flat * (arange(shape(flat, 0)) + 1 + 20 * rank())) * 3
steps:
  - per_rank:
      - all_reduce: grad(loss(all_reduce(x, grad=none)) + sum(x), x)
      - all_reduce_avg: grad(loss(all_reduce(x, op=avg, grad=none)) + sum(x), x)
      - reduce: grad(loss(reduce(x, root=1, grad=none)), x)
      - reduce_avg: grad(loss(reduce(x, root=2, op=avg, grad=none)), x)
      - broadcast: grad(loss(broadcast(x, root=2, grad=none)) + sum(x), x)
      - all_gather: grad(loss(all_gather(x, grad=none)) + sum(x), x)
      - all_gather_1: grad(loss(all_gather(x, dim=1, grad=none)) + sum(x), x)
      - gather: grad(loss(gather(x, root=1, dim=1, grad=none)), x)
      - scatter: grad(loss(scatter(x, root=1, dim=1, grad=none)) + sum(x), x)
      - reduce_scatter: grad(loss(reduce_scatter(x, dim=1, grad=none)) + sum(x), x)
      - reduce_scatter_avg: grad(loss(reduce_scatter(x, dim=1, op=avg, grad=none)) + sum(x), x)
      - all_to_all: grad(loss(all_to_all(x, dim=1, concat_dim=0, grad=none)) + sum(x), x)
      - all_reduce_max: grad(loss(all_reduce(x, op=max, grad=none)) + sum(x), x)
      - all_reduce_min: grad(loss(all_reduce(x, op=min, grad=none)) + sum(x), x)
expect:  # written by tools/pytorch/compare_per_rank.py --pin, with PyTorch 2.13.0
  all_reduce: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  all_reduce_avg: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  reduce: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]]}
  reduce_avg: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]]}
  broadcast: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  all_gather: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  all_gather_1: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  gather: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]]}
  scatter: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  reduce_scatter: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  reduce_scatter_avg: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  all_to_all: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  all_reduce_max: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
  all_reduce_min: {pieces: [[[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]], [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]]}
