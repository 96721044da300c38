# Accumulate gradients, and synchronize once.
#
# When a batch is too large for memory, you can split it into micro-batches and
# add up their gradients. This is called gradient accumulation. The order of
# additions does not matter, so each rank can add up its own partial sums first,
# and a single all_reduce at the end is enough. In PyTorch, you get this by
# running all but the last micro-batch inside DDP's no_sync().
#
# There are three micro-batches here, and each has one row for each rank. As in
# lesson 17, w is chosen so that each row adds itself to the gradient (2 * 3 *
# row / 6), so dw is the sum of all six rows. In the output, see that `total`
# stays partial until the all_reduce.
mesh: 2
params: {MICRO: 3}
inputs:
  # The dimensions are micro-batch, row and feature.
  batches:
    data: [[[1, 2], [3, 4]], [[5, 6], [7, 8]], [[9, 10], [11, 12]]]
    placement: sharded(1)
  w: {data: [-3, 3], placement: replicated}
steps:
  - total: 0
  # The comments in the loop show its first iteration, where m is 0.
  - repeat: MICRO
    as: m
    steps:
      - x: batches[m]                      # 1 2 | 3 4
      # Dividing by MICRO makes the losses add up to the whole batch's mean.
      - loss: mean((x @ w) ** 2) / MICRO
      - gradient: grad(loss, w)            # 1 2 | 3 4
      - total: total + gradient
  # By now, `total` is [15, 18] on rank 0 and [21, 24] on rank 1.
  - dw: all_reduce(total)                  # 36 42 on every rank
expect:
  dw: {data: [36, 42]}
# A budget is a limit. A program that exceeds it is reported as a mismatch.
budget: {collectives: 1}

# Try: To forget the division, change ` / MICRO` to ` / 1`. The result is a
#   mismatch, because dw is exactly three times as large as it should be.
# Try: To synchronize every micro-batch, change `total + gradient` to
#   `total + all_reduce(gradient)`, and change `all_reduce(total)` to `total`.
#   The gradient is still right, but three collectives exceed the budget, which
#   is a mismatch.
