# Every collective under grad=local: a plain call with the rank's own tensor put back.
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
      - all_reduce: grad(loss(all_reduce(x, grad=local)), x)
      - all_reduce_avg: grad(loss(all_reduce(x, op=avg, grad=local)), x)
      - reduce: grad(loss(reduce(x, root=1, grad=local)), x)
      - reduce_avg: grad(loss(reduce(x, root=2, op=avg, grad=local)), x)
      - broadcast: grad(loss(broadcast(x, root=2, grad=local)), x)
      - all_gather: grad(loss(all_gather(x, grad=local)), x)
      - all_gather_1: grad(loss(all_gather(x, dim=1, grad=local)), x)
      - gather: grad(loss(gather(x, root=1, dim=1, grad=local)), x)
      - scatter: grad(loss(scatter(x, root=1, dim=1, grad=local)), x)
      - reduce_scatter: grad(loss(reduce_scatter(x, dim=1, grad=local)), x)
      - reduce_scatter_avg: grad(loss(reduce_scatter(x, dim=1, op=avg, grad=local)), x)
      - all_to_all: grad(loss(all_to_all(x, dim=1, concat_dim=0, grad=local)), x)
      - all_reduce_max: grad(loss(all_reduce(x, op=max, grad=local)), x)
      - all_reduce_min: grad(loss(all_reduce(x, op=min, grad=local)), x)
expect:  # written by tools/pytorch/compare_per_rank.py --pin, with PyTorch 2.13.0
  all_reduce: {pieces: [[[36.0, 180.0, 216.0, 1008.0, 900.0, 0.0]], [[756.0, 1980.0, 1656.0, 6048.0, 4500.0, 0.0]], [[1476.0, 3780.0, 3096.0, 11088.0, 8100.0, 0.0]]]}
  all_reduce_avg: {pieces: [[[4.0, 20.0, 24.0, 112.0, 100.0, 0.0]], [[84.0, 220.0, 184.0, 672.0, 500.0, 0.0]], [[164.0, 420.0, 344.0, 1232.0, 900.0, 0.0]]]}
  reduce: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, -0.0]], [[756.0, 1980.0, 1656.0, 6048.0, 4500.0, 0.0]], [[-0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]]}
  reduce_avg: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, -0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, -0.0]], [[164.0, 420.0, 344.0, 1232.0, 900.0, 0.0]]]}
  broadcast: {pieces: [[[-0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[-0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[-2952.0, 4536.0, 1548.0, 6336.0, 2430.0, 828.0]]]}
  all_gather: {pieces: [[[18.0, -72.0, 162.0, 288.0, 0.0, 216.0]], [[2430.0, 504.0, -522.0, 1080.0, 3906.0, -1728.0]], [[-3816.0, 5832.0, 1980.0, 8064.0, 3078.0, 1044.0]]]}
  all_gather_1: {pieces: [[[18.0, -72.0, 162.0, 288.0, 0.0, 216.0]], [[2430.0, 504.0, -522.0, 1080.0, 3906.0, -1728.0]], [[-3816.0, 5832.0, 1980.0, 8064.0, 3078.0, 1044.0]]]}
  gather: {pieces: [[[0.0, -0.0, 0.0, 0.0, 0.0, 0.0]], [[2430.0, 504.0, -522.0, 1080.0, 3906.0, -1728.0]], [[-0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]]}
  scatter: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, -378.0, 792.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, -0.0]]]}
  reduce_scatter: {pieces: [[[36.0, 180.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 1512.0, 5544.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 7380.0, 0.0]]]}
  reduce_scatter_avg: {pieces: [[[4.0, 20.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 168.0, 616.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 820.0, 0.0]]]}
  all_to_all: {pieces: [[[18.0, -72.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, -414.0, 864.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 2430.0, 828.0]]]}
  all_reduce_max: {pieces: [[[90.0, 216.0, 162.0, 576.0, 630.0, 216.0]], [[1890.0, 2376.0, 1242.0, 3456.0, 3150.0, 936.0]], [[3690.0, 4536.0, 2322.0, 6336.0, 5670.0, 1656.0]]]}
  all_reduce_min: {pieces: [[[-72.0, -72.0, -54.0, 144.0, 0.0, -324.0]], [[-1512.0, -792.0, -414.0, 864.0, 0.0, -1404.0]], [[-2952.0, -1512.0, -774.0, 1584.0, 0.0, -2484.0]]]}
