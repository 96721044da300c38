# Train with sharded weights, as FSDP does.
#
# Start: the model has eight residual blocks. Block l has the weights `ups[l]`
# and `downs[l]`. Each of eight ranks holds an eighth of the rows of every
# weight, and an eighth of the batch `x` and of `target`.
#
# Goal: take one step of gradient descent. `new_ups` and `new_downs` are lists
# whose tensors must end as sharded(0). `loss` must end as replicated.
#
# Allowed: all_gather, reduce_scatter, all_reduce and scatter (also called
# shard).
#
# Budget: `memory` limits the peak on any one rank. It is not enough to keep
# every gathered weight until the backward pass. `bytes` is enough to gather
# each weight twice and to reduce-scatter its gradient once. `rank_flops` is
# enough for a rank to run the forward pass of its own samples twice and their
# backward pass once.
#
# Lessons 15, 24 and 30 help.
mesh: {dp: 8}
params: {BLOCKS: 8, ROWS: 56, D: 32, LR: 0.1, WEIGHTS: 2 * BLOCKS * D * D}
inputs:
  x: {shape: [ROWS, D], placement: sharded(0)}
  target: {shape: [ROWS, D], placement: sharded(0)}
  ups: {count: BLOCKS, shape: [D, D], std: 0.15, placement: sharded(0)}
  downs: {count: BLOCKS, shape: [D, D], std: 0.1, placement: sharded(0)}
functions:                    # your answer may call this function
  block(h, up, down):
    - return: h + tanh(h @ up) @ down
reference:
  - h: x
  - repeat: BLOCKS
    as: l
    steps:
      - h: block(h, ups[l], downs[l])
  - loss: mean((h - target) ** 2)
  - d_ups, d_downs: grad(loss, ups, downs)
  - new_ups: map("-", ups, map("*", d_ups, LR))
  - new_downs: map("-", downs, map("*", d_downs, LR))
outputs: [loss, new_ups, new_downs]
expect:
  loss: {placement: replicated}
  new_ups: {placement: sharded(0)}
  new_downs: {placement: sharded(0)}
allow: [all_gather, reduce_scatter, all_reduce, scatter]
budget:
  memory: 4 * WEIGHTS         # as much as one whole copy of the model
  bytes: 4 * (size() - 1) * (3 * WEIGHTS + 8)
  rank_flops: 8 * ROWS * WEIGHTS / size()
