# An all_reduce is a reduce_scatter and then an all_gather. ZeRO puts the update
# between the two, where each rank holds only its own shard.
steps:
  - g: reduce_scatter(grad(mean((x @ w - target) ** 2), w), dim=0)
  # The squares are summed over the ranks before the square root is taken.
  - norm: sqrt(all_reduce(sum(g * g)))
  - clipped: g * minimum(1, LIMIT / (norm + 1e-6))
  - my_w, new_m, new_v: adam(shard(w), clipped, m, v, step=STEP, lr=LR)
  - new_w: all_gather(my_w)
