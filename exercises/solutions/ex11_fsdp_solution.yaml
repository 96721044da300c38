# Each block's weights are gathered just before the block runs. `recompute`
# frees them afterwards, and gathers them again for the backward pass.
steps:
  - h: x
  - repeat: BLOCKS
    as: l
    steps:
      - up, down: recompute(all_gather(ups[l])), recompute(all_gather(downs[l]))
      - h: block(h, up, down)
  - loss: all_reduce(mean((h - target) ** 2))
  # The backward step of all_gather is a reduce_scatter, so the gradients arrive
  # summed and sharded like the weights.
  - d_ups, d_downs: grad(loss, ups, downs)
  - new_ups: map("-", ups, map("*", d_ups, LR))
  - new_downs: map("-", downs, map("*", d_downs, LR))
