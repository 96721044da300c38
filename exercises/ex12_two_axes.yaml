# Combine data and tensor parallelism.
#
# Start: six ranks form a mesh of two axes. The batch `x` and `target` are
# sharded along `dp`. The weights `w1` and `w2` are sharded along `tp`. Every
# rank holds a copy of `gain` and `bias`.
#
# Goal: compute `loss`, and the gradients `d_gain`, `d_w1`, `d_w2` and `d_bias`.
# `loss` must end as replicated. Each gradient must end with the placement of
# its parameter. For each sum, work out which axes it has to cover.
#
# Allowed: all_reduce, sync_grad, reduce_scatter, all_gather and scatter.
#
# Budget: `bytes` is enough to all-reduce the activations along `tp` once in
# each pass, the gradients of the weights along `dp`, and the small tensors over
# all ranks. `rank_flops` limits the arithmetic that any one rank does in matrix
# products to a little over a sixth of the whole.
#
# Lessons 12, 17 and 26 help, and so do the pitfalls wrong_group and
# unsynced_norm_gain.
mesh: {dp: 2, tp: 3}
params: {ROWS: 8, D: 6, HIDDEN: 24}
inputs:
  x: {shape: [ROWS, D], placement: {dp: sharded(0)}}
  target: {shape: [ROWS, D], placement: {dp: sharded(0)}}
  gain: {shape: [D], init: uniform, low: 0.5, high: 1.5, placement: replicated}
  w1: {shape: [D, HIDDEN], std: 0.4, placement: {tp: sharded(1)}}
  w2: {shape: [HIDDEN, D], std: 0.2, placement: {tp: sharded(0)}}
  bias: {shape: [D], placement: replicated}
reference:
  - hidden: gelu((rms_norm(x) * gain) @ w1)
  - y: hidden @ w2 + bias
  - loss: mean((y - target) ** 2)
  - d_gain, d_w1, d_w2, d_bias: grad(loss, gain, w1, w2, bias)
outputs: [loss, d_gain, d_w1, d_w2, d_bias]
expect:
  loss: {placement: replicated}
  d_gain: {placement: replicated}
  d_w1: {placement: {tp: sharded(1)}}
  d_w2: {placement: {tp: sharded(0)}}
  d_bias: {placement: replicated}
allow: [all_reduce, sync_grad, reduce_scatter, all_gather, scatter]
budget:
  bytes: >
    4 * 2 * ((size(tp) - 1) * 2.5 * ROWS * D + (size(dp) - 1) * 2 * D * HIDDEN
    + (size() - 1) * (2 * D + 2))
  rank_flops: 1.25 * 6 * 2 * ROWS * D * HIDDEN / size()     # six products
