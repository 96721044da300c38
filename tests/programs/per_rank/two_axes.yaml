# The rules over one axis of two, one after another, and in a bucket.
# No all_gather with grad=adjoint: on gloo, its backward step fails in a group that is not the whole world.
mesh: {dp: 2, tp: 2}
dtype: f64
inputs:
  x: {pieces: [[1, -2], [3, 5], [7, -4], [2, 6]], placement: varying}
  w: {data: [3, -1], placement: replicated}
functions:
  loss(y):
    - return: sum(y * y * (arange(shape(y, 0)) + 1 + 10 * rank()))
steps:
  - per_rank:
      - over_tp: grad(loss(all_reduce(x * w, axis=tp, grad=adjoint)), w)
      - over_dp: grad(loss(reduce_scatter(x * w, axis=dp, grad=adjoint)), w)
      - mixed: grad(loss(all_reduce(all_reduce(x, axis=tp, grad=local) * x, axis=dp, grad=adjoint)), x)
      - there_and_back: grad(loss(all_gather(reduce_scatter(x, axis=dp, grad=adjoint), axis=dp, grad=local)), x)
      - of_replicas: grad(loss(all_reduce(w, axis=[dp, tp], grad=adjoint)), w)
      - a, b: all_reduce(x, x * w, axis=dp, op=avg, grad=adjoint)
      - bucket: grad(loss(a + 2 * b) + rank(tp) * sum(a), x)
expect:  # written by tools/pytorch/compare_per_rank.py --pin, with PyTorch 2.13.0
  over_tp: {pieces: [[288.0, 168.0], [864.0, -420.0], [19656.0, 864.0], [5616.0, -1296.0]]}
  over_dp: {pieces: [[48.0, -504.0], [990.0, -3410.0], [336.0, -1008.0], [660.0, -4092.0]]}
  mixed: {pieces: [[14740.0, -672.0], [17640.0, 19008.0], [47168.0, 1344.0], [27720.0, 19008.0]]}
  there_and_back: {pieces: [[16.0, -264.0], [110.0, 704.0], [16.0, -264.0], [110.0, 704.0]]}
  of_replicas: {pieces: [[1536.0, -544.0], [1536.0, -544.0], [1536.0, -544.0], [1536.0, -544.0]]}
  bucket: {pieces: [[4312.0, -72.0], [5146.0, 243.0], [4312.0, -72.0], [5146.0, 243.0]]}
