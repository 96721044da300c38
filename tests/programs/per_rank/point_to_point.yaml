# shift and send always use the adjoint, and sync_grad sums.
mesh: 3
dtype: f64
inputs:
  x: {data: [1, -2, 3, 5, 7, -4], placement: sharded(0)}
  first: {data: [2, 9]}
  w: {data: [3, -1], placement: replicated}
functions:
  loss(y):
    - return: sum(y * y * (arange(shape(y, 0)) + 1 + 10 * rank()))
steps:
  - per_rank:
      - ring: grad(loss(shift(x)), x)
      - backwards: grad(loss(shift(x, by=-2)), x)
      - line: grad(loss(shift(x, wrap=false) + x), x)
      - all_read_rank_0: grad(loss(shift(x, by=rank())), x)
      - sent: grad(loss(send(first, to=2)), first)
      - synced: grad(loss(sync_grad(w) * sum(x)), w)
expect:  # written by tools/pytorch/compare_per_rank.py --pin, with PyTorch 2.13.0
  ring: {pieces: [[22.0, -48.0], [126.0, 220.0], [14.0, -16.0]]}
  backwards: {pieces: [[22.0, -48.0], [126.0, 220.0], [14.0, -16.0]]}
  line: {pieces: [[90.0, 64.0], [508.0, 116.0], [420.0, 44.0]]}
  all_read_rank_0: {pieces: [[66.0, -144.0], [0.0, 0.0], [0.0, 0.0]]}
  sent: {pieces: [[84.0, 396.0], null, null]}
  synced: {pieces: [[5364.0, -1936.0], [5364.0, -1936.0], [5364.0, -1936.0]]}
