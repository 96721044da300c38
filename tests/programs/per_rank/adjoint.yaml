# Every collective under grad=adjoint: as in torch.distributed.nn.functional.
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
      - all_reduce: grad(loss(all_reduce(x, grad=adjoint)), x)
      - all_reduce_avg: grad(loss(all_reduce(x, op=avg, grad=adjoint)), x)
      - reduce: grad(loss(reduce(x, root=1, grad=adjoint)), x)
      - reduce_avg: grad(loss(reduce(x, root=2, op=avg, grad=adjoint)), x)
      - broadcast: grad(loss(broadcast(x, root=2, grad=adjoint)), x)
      - all_gather: grad(loss(all_gather(x, grad=adjoint)), x)
      - all_gather_1: grad(loss(all_gather(x, dim=1, grad=adjoint)), x)
      - gather: grad(loss(gather(x, root=1, dim=1, grad=adjoint)), x)
      - scatter: grad(loss(scatter(x, root=1, dim=1, grad=adjoint)), x)
      - reduce_scatter: grad(loss(reduce_scatter(x, dim=1, grad=adjoint)), x)
      - reduce_scatter_avg: grad(loss(reduce_scatter(x, dim=1, op=avg, grad=adjoint)), x)
      - all_to_all: grad(loss(all_to_all(x, dim=1, concat_dim=0, grad=adjoint)), x)
expect:  # written by tools/pytorch/compare_per_rank.py --pin, with PyTorch 2.13.0
  all_reduce: {pieces: [[[2268.0, 5940.0, 4968.0, 18144.0, 13500.0, 0.0]], [[2268.0, 5940.0, 4968.0, 18144.0, 13500.0, 0.0]], [[2268.0, 5940.0, 4968.0, 18144.0, 13500.0, 0.0]]]}
  all_reduce_avg: {pieces: [[[252.0, 660.0, 552.0, 2016.0, 1500.0, 0.0]], [[252.0, 660.0, 552.0, 2016.0, 1500.0, 0.0]], [[252.0, 660.0, 552.0, 2016.0, 1500.0, 0.0]]]}
  reduce: {pieces: [[[756.0, 1980.0, 1656.0, 6048.0, 4500.0, 0.0]], [[756.0, 1980.0, 1656.0, 6048.0, 4500.0, 0.0]], [[756.0, 1980.0, 1656.0, 6048.0, 4500.0, 0.0]]]}
  reduce_avg: {pieces: [[[164.0, 420.0, 344.0, 1232.0, 900.0, 0.0]], [[164.0, 420.0, 344.0, 1232.0, 900.0, 0.0]], [[164.0, 420.0, 344.0, 1232.0, 900.0, 0.0]]]}
  broadcast: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[-4536.0, 7128.0, 2484.0, 10368.0, 4050.0, 1404.0]]]}
  all_gather: {pieces: [[[1134.0, -2376.0, 3726.0, 5184.0, 0.0, 2808.0]], [[7290.0, 1512.0, -1566.0, 3240.0, 11718.0, -5184.0]], [[-7128.0, 11016.0, 3780.0, 15552.0, 5994.0, 2052.0]]]}
  all_gather_1: {pieces: [[[1134.0, -2376.0, 3726.0, 5184.0, 0.0, 2808.0]], [[7290.0, 1512.0, -1566.0, 3240.0, 11718.0, -5184.0]], [[-7128.0, 11016.0, 3780.0, 15552.0, 5994.0, 2052.0]]]}
  gather: {pieces: [[[378.0, -792.0, 1242.0, 1728.0, 0.0, 936.0]], [[2430.0, 504.0, -522.0, 1080.0, 3906.0, -1728.0]], [[-2376.0, 3672.0, 1260.0, 5184.0, 1998.0, 684.0]]]}
  scatter: {pieces: [[[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]], [[90.0, 36.0, -378.0, 792.0, 5166.0, -2268.0]], [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]]}
  reduce_scatter: {pieces: [[[36.0, 180.0, 1512.0, 5544.0, 7380.0, 0.0]], [[36.0, 180.0, 1512.0, 5544.0, 7380.0, 0.0]], [[36.0, 180.0, 1512.0, 5544.0, 7380.0, 0.0]]]}
  reduce_scatter_avg: {pieces: [[[4.0, 20.0, 168.0, 616.0, 820.0, 0.0]], [[4.0, 20.0, 168.0, 616.0, 820.0, 0.0]], [[4.0, 20.0, 168.0, 616.0, 820.0, 0.0]]]}
  all_to_all: {pieces: [[[18.0, -72.0, 1134.0, 1584.0, 0.0, 1512.0]], [[270.0, 72.0, -414.0, 864.0, 5418.0, -2376.0]], [[-360.0, 648.0, 900.0, 3744.0, 2430.0, 828.0]]]}
