# Communication can overlap with computation.
#
# In spmdrun, a rank starts a collective and goes on to the next step. It waits
# only when a step needs the collective's result. In PyTorch you get this by
# passing async_op=True, and calling wait() on the returned handle later.
#
# The order of the steps therefore decides whether a rank sits idle while the
# data is in transit, or does useful work. This program does the same work in
# both orders. The values and the bytes are equal, and only the time differs.
mesh: 2
params: {D: 256}
inputs:
  g: {shape: [D, D], placement: partial}
  x: {shape: [D, D], placement: sharded(0)}
  w: {shape: [D, D], placement: replicated}
steps:
  # In the blocking order, the very next step needs the total. Each rank is idle
  # until the all_reduce has finished.
  - total: all_reduce(g)
  - blocking: w - total
  - first: x @ w
  # In the overlapped order, the matrix product comes first. It does not need
  # the total, so it runs while the all_reduce is in progress.
  - total: all_reduce(g)
  - second: x @ w
  - overlapped: w - total
outputs: [blocking, first, overlapped, second]

# Try: The command `spmdrun plan` predicts times on a GPU cluster without
#   running anything. Give it this file and `--ranks 8 --set D=8192`, where
#   --set changes a param. Compare the predicted time of moving the data with
#   the time for which a rank communicates. The latter is only a little over
#   half as long, because the second all_reduce overlaps with the matrix
#   product.
# Try: Run with `--html page.html`, open that file in a browser, and find both
#   all_reduces in the ranks' timelines.
