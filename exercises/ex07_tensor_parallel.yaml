# Make a gated MLP tensor parallel.
#
# Start: each of four ranks holds a quarter of the rows of `w_down`. It holds a
# copy of everything else: the input `x`, the weights `w_gate` and `w_up`, a
# `bias`, and `dy`, the gradient that arrives from the next layer. There is only
# one token, so you cannot split the batch.
#
# Goal: split the work of the forward and the backward pass between the ranks.
# You choose how to shard `w_gate` and `w_up`. `shard` of a replicated tensor
# only slices it, and sends nothing. The output `y` and the gradient `dx` must
# both end as replicated.
#
# Allowed: scatter (also called shard), all_reduce, sync_grad, all_gather and
# reduce_scatter.
#
# Budget: `bytes` is enough for one all_reduce of a tensor like `x` in each
# pass, but not for three in all. `rank_flops` limits the arithmetic that any
# one rank does in matrix products to a little over a quarter of the whole.
#
# Lessons 11, 16 and 26 help.
mesh: {tp: 4}
params: {D: 8, HIDDEN: 32}
inputs:
  x: {shape: [1, D], placement: replicated}
  w_gate: {shape: [D, HIDDEN], std: 0.4, placement: replicated}
  w_up: {shape: [D, HIDDEN], std: 0.4, placement: replicated}
  w_down: {shape: [HIDDEN, D], std: 0.2, placement: sharded(0)}
  bias: {shape: [D], placement: replicated}
  dy: {shape: [1, D], placement: replicated}
reference:
  - hidden: gelu(x @ w_gate) * (x @ w_up)
  - y: x + hidden @ w_down + bias
  - dx: grad(sum(y * dy), x)
outputs: [y, dx]
expect:
  y: {placement: replicated}
  dx: {placement: replicated}
allow: [scatter, all_reduce, sync_grad, all_gather, reduce_scatter]
budget:
  bytes: 2.5 * 4 * 2 * (size() - 1) * D
  rank_flops: 1.25 * 6 * 2 * D * HIDDEN / size()    # six products
