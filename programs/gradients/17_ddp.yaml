# DDP: one all_reduce combines the gradients.
#
# In data parallel training, every rank has a copy of the weights and its own
# shard of the batch. Each rank computes a gradient from its own rows, and an
# all_reduce combines those gradients, so that all copies get the same update.
# This is called gradient synchronization. PyTorch's DistributedDataParallel
# (DDP) does it in a hook on each weight, which runs during the backward pass.
#
# Below are three ways to write it, with a semicolon between the rows of x. All
# give [12, 16], and the output shows one all_reduce for each. To check by hand,
# note that x @ w is 2 for every row. The loss is the mean of four squares, so a
# row adds 2 * 2 * row / 4 to the gradient, which is the row itself.
mesh: 2
inputs:
  x:                                      # 0 1; 2 3 | 4 5; 6 7
    shape: [2 * size(), 2]
    init: arange
    placement: sharded(0)
  w: {data: [-2, 2], placement: replicated}
steps:
  # 1. By hand. `mean` divides by all four rows, so each rank's gradient is a
  # partial sum, and the all_reduce adds them.
  - loss: mean((x @ w) ** 2)              # 2 | 2
  - partial_sum: grad(loss, w)            # 2 4 | 10 12
  - by_hand: all_reduce(partial_sum)      # 12 16 on every rank
  # 2. With a hook. sync_grad(w) returns w unchanged, and all-reduces its
  # gradient in the backward pass.
  - loss: mean((x @ sync_grad(w)) ** 2)   # 2 | 2
  - by_hook: grad(loss, w)                # 12 16 on every rank
  # 3. As in a PyTorch script. Here `mean` divides by the rank's own two rows,
  # so the gradients are twice as large. That is why DDP averages them.
  - per_rank:
      - own_loss: mean((x @ w) ** 2)      # 4 | 4
      - own_dw: grad(own_loss, w)         # 4 8 | 20 24
      - averaged: all_reduce(own_dw, op=avg)   # 12 16 on every rank
# The batch grows with the number of ranks, so the expected gradient is given as
# a formula, with `equals`. It is the mean of 2 * (row @ w) * row over the rows,
# and row @ w is 2 for every row.
expect:
  partial_sum: {placement: partial}
  by_hand: {equals: "4 * mean(x, dim=0)", placement: replicated}
  by_hook: {equals: by_hand, placement: replicated}
  averaged: {equals: by_hand}

# Try: To synchronize twice, change `all_reduce(partial_sum)` to
#   `all_reduce(all_reduce(partial_sum), op=avg)`. Averaging equal copies
#   changes nothing, so you get only a warning about wasted traffic. Summing
#   them would be wrong: see the pitfall summed_twice.
