# VICReg: batch statistics without a gather.
#
# VICReg is a self-supervised loss. The model embeds two views (augmentations)
# of each sample, and the loss adds three penalties. Invariance pulls the two
# embeddings together. Variance keeps each feature's standard deviation over the
# batch above a target. Covariance keeps different features uncorrelated.
#
# The last two need statistics of the whole batch, but the batch need not be
# gathered. The mean and the covariance matrix are sums over rows, so each rank
# sums its own rows and an all_reduce does the rest. In the output, see that no
# collective carries a tensor with a batch dimension: the traffic depends only
# on the number of features.
#
# To keep the numbers whole, this version has a target of 3, gives all the
# penalties a weight of 1, and applies the last two to one view only.
mesh: 3
params: {B: 3, D: 2, TARGET: 3}   # B rows of D features
inputs:
  view_a: {data: [[0, 0], [2, 4], [4, 2]], placement: sharded(0)}
  view_b: {data: [[1, 0], [3, 4], [5, 2]], placement: sharded(0)}
  w: {data: [[1, 0], [0, 1]], placement: replicated}
steps:
  - a: view_a @ w                                   # 0 0 | 2 4 | 4 2
  - b: view_b @ w                                   # 1 0 | 3 4 | 5 2
  - invariance: all_reduce(sum((a - b) ** 2)) / B   # 1 on every rank
  - centre: all_reduce(mean(a, dim=0))              # 2 2 on every rank
  - centred: a - centre                             # -2 -2 | 0 2 | 2 0
  - products: centred.T @ centred            # 4 4; 4 4 | 0 0; 0 4 | 4 0; 0 0
  - cov: all_reduce(products) / (B - 1)             # 4 2; 2 4 on every rank
  # The diagonal of `cov` holds the variances, and the rest the covariances.
  - deviation: sqrt(sum(cov * eye(D), dim=1))       # 2 2 on every rank
  - variance: sum(relu(TARGET - deviation))         # 2 on every rank
  - covariance: sum((cov * (1 - eye(D))) ** 2)      # 8 on every rank
  - loss: invariance + variance + covariance        # 11 on every rank
  # The gradients of the three penalties are [[2, 0], [0, 0]], then [[-2, -1],
  # [-1, -2]], then [[16, 32], [32, 16]]. dw is their sum.
  - dw: all_reduce(grad(loss, w))                   # 16 31; 31 14 on every rank
expect:
  loss: {data: 11}
  dw: {data: [[16, 31], [31, 14]]}

# Try: To leave out an all_reduce, change `all_reduce(mean(a, dim=0))` to
#   `mean(a, dim=0)`. The program is refused, because each rank would subtract
#   only its partial sum of the mean.
