# Take a clipped Adam step under ZeRO-1.
#
# Start: each of four ranks holds a quarter of the batch `x` and of `target`,
# and a copy of the weight `w`. Adam's state, `m` and `v`, is sharded: each rank
# holds a quarter of the rows.
#
# Goal: compute the gradient, clip it by the norm of the whole gradient, and
# take one Adam step. `new_w` must end as replicated. `new_m` and `new_v` must
# end as sharded(0). `norm`, the norm before clipping, must end as replicated.
#
# Allowed: reduce_scatter, all_gather, all_reduce and scatter (also called
# shard).
#
# Budget: `bytes` is what plain data parallelism sends, which is one all_reduce
# of the gradient, plus a few single numbers. `rank_flops` limits the arithmetic
# that any one rank does in matrix products to about what its own samples need.
#
# Lessons 5 and 29 help, and so does the pitfall clip_by_own_norm.
mesh: {dp: 4}
params: {ROWS: 32, IN: 12, OUT: 6, LIMIT: 0.1, STEP: 10, LR: 0.01}
inputs:
  x: {shape: [ROWS, IN], placement: sharded(0)}
  target: {shape: [ROWS, OUT], placement: sharded(0)}
  w: {shape: [IN, OUT], std: 0.3, placement: replicated}
  m: {shape: [IN, OUT], std: 0.01, placement: sharded(0)}
  v: {shape: [IN, OUT], init: uniform, low: 1e-6, high: 1e-5,
      placement: sharded(0)}
reference:
  - g: grad(mean((x @ w - target) ** 2), w)
  - norm: sqrt(sum(g * g))
  - clipped: g * minimum(1, LIMIT / (norm + 1e-6))
  - new_w, new_m, new_v: adam(w, clipped, m, v, step=STEP, lr=LR)
outputs: [norm, new_w, new_m, new_v]
expect:
  norm: {placement: replicated}
  new_w: {placement: replicated}
  new_m: {placement: sharded(0)}
  new_v: {placement: sharded(0)}
allow: [reduce_scatter, all_gather, all_reduce, scatter]
budget:
  bytes: 4 * 2 * (size() - 1) * (IN * OUT + 6)
  rank_flops: 6 * ROWS * IN * OUT / size()
