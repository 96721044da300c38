# 8 ranks of 32 rows equal one batch of 256.
#
# DDP on 8 ranks with 32 rows each takes exactly the steps that one device takes
# with a batch of 256, at the same learning rate. This needs two conditions: all
# ranks have the same number of rows, and the loss is a mean in which no row
# depends on another row. The pitfalls mean_of_means and batch_statistics each
# break one condition.
#
# So the number of ranks is no reason to change the learning rate, but the size
# of the whole batch may be. With 256 rows a step instead of 32, an epoch has an
# eighth as many steps. A rate that is 8 times as large makes up for that, as
# long as training stays stable.
#
# The model here is a single number w, which should learn the mean of the
# targets, 8. A rank's gradient is w minus the mean of its own targets. Run with
# `--watch w` to see w go from 0 to 4, 6 and 7, as it does on one device.
mesh: 8
params: {LR: 0.5, STEPS: 3}
inputs:
  row: {shape: [32 * size()], init: arange, dtype: i64, placement: sharded(0)}
  w: {data: 0, placement: replicated}
steps:
  # All 32 targets of rank 0 are 1, those of rank 1 are 3, and so on up to 15.
  - target: cast(2 * (row // 32) + 1, like=w)
  - per_rank:
      # `repeat` is a loop. The comments show its first iteration.
      - repeat: STEPS
        steps:
          - own_loss: mean((w - target) ** 2) / 2
          - own: grad(own_loss, w)   # -1 | -3 | -5 | -7 | -9 | -11 | -13 | -15
          - dw: all_reduce(own, op=avg)   # -8 on every rank
          - w: w - LR * dw                # 4 on every rank
outputs: [dw]
expect:
  # Each step shrinks the distance to the mean by the factor 1 - LR.
  w: {equals: mean(target) * (1 - (1 - LR) ** STEPS)}

# Try: Run with `--set LR=0.01 --set STEPS=16 --show`, and w ends at 1.19. Then
#   set LR to 0.08 and STEPS to 2. Two steps at 8 times the rate take w to 1.23,
#   which is about as far.
# Try: In the update, change `LR * dw` to `LR * size() * dw`. The rate now
#   depends on the number of ranks, although a single device has the same batch
#   of 256, so the result is a mismatch.
