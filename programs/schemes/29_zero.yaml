# ZeRO shards the optimizer's state.
#
# Adam keeps two tensors, m and v, for every weight. Under DDP every rank stores
# all of them and computes the same update. ZeRO (the Zero Redundancy Optimizer)
# makes each rank responsible for one shard of the weights, so it needs only
# that shard of m and v. PyTorch's version is ZeroRedundancyOptimizer.
#
# DDP's all_reduce is split into its two halves (lesson 5), with the update in
# between, so the traffic is the same as DDP's. Sharding the state is called
# stage 1. This program is also stage 2, because a rank keeps only its shard of
# the summed gradient. In the output, see that m and v are sharded while w is
# replicated.
mesh: {dp: 4}   # one axis, named dp for "data parallel"
inputs:
  x: {shape: [16, 24], placement: sharded(0)}
  w: {shape: [24, 4], std: 0.2, placement: replicated}
steps:
  - m, v: [0, 0]
  - repeat: 5
    as: i
    steps:
      - loss: mean((x @ w - 1) ** 2)
      - partial_sum: grad(loss, w)
      # Each rank receives the summed gradient for its own shard.
      - g: reduce_scatter(partial_sum)
      # `adam` returns the updated weight and the new state.
      - w_shard: shard(w)
      - w_shard, m, v: adam(w_shard, g, m, v, step=i + 1, lr=0.01)
      # Every rank needs all the updated weights for the next forward pass.
      - w: all_gather(w_shard)
outputs: [w, m, v]

# Try: To give every rank the whole gradient, change
#   `reduce_scatter(partial_sum)` to `all_reduce(partial_sum)`. Now m and v are
#   replicated, and the traffic grows by half.
