# Average a bucket of gradients in a ring.
#
# Start: each of five ranks holds its own gradients `dw` and `db`. They are
# partial sums, so in the reference `dw` and `db` are the sums over all ranks.
#
# Goal: average the gradients over the ranks, as PyTorch's DDP does, but without
# all_reduce. Join them into one flat bucket, and pass chunks of the bucket
# around a ring. The bucket has 24 numbers, which five ranks do not divide.
# `mean_dw` and `mean_db` must end as replicated, in their original shapes.
#
# Allowed: shift, and send with recv. They belong in a per_rank block.
#
# Budget: `rank_bytes` lets each rank send eight chunks of five numbers, which
# is two laps of the ring. That is not enough to pass whole tensors around, or
# for one rank to serve all the others.
#
# Lessons 5, 13 and 32 help.
mesh: 5
params: {IN: 7, OUT: 3, CHUNK: ceil((IN * OUT + OUT) / size())}
inputs:
  dw: {shape: [IN, OUT], placement: partial}
  db: {shape: [OUT], placement: partial}
reference:
  - mean_dw: dw / size()
  - mean_db: db / size()
outputs: [mean_dw, mean_db]
expect:
  mean_dw: {placement: replicated}
  mean_db: {placement: replicated}
allow: [shift, send]
budget:
  rank_bytes: 4 * 2 * (size() - 1) * CHUNK
