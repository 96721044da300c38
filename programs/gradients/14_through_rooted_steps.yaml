# Gradients flow back through collectives.
#
# The step grad(loss, x, w) returns the gradients of the loss with respect
# to x and w, like torch.autograd.grad. When the forward pass sends data, the
# backward pass has to send gradients in the opposite direction:
#
#     forward      backward    reason
#     scatter      gather      each row's gradient returns to the root
#     broadcast    reduce      the gradients of all the copies are added
#     reduce       broadcast   each partial sum needs the total's gradient
#
# The plain calls such as dist.scatter do not do this, because autograd does not
# track them. The versions in torch.distributed.nn.functional do.
#
# In the output, each backward collective has a row that starts with "grad of"
# and has the line number of its forward step. You can check the gradients by
# hand. The loss is 10 * sum(x @ w), so each row of dx is 10 * w, and dw is 10
# times the sum of the rows of x.
mesh: 3
inputs:
  x: {data: [[1, 2], [3, 4], [5, 6]]}
  w: {data: [2, 1]}
steps:
  - rows: scatter(x)                # 1 2 | 3 4 | 5 6
  - copy: broadcast(w)              # 2 1 | 2 1 | 2 1
  - partial_sum: sum(rows @ copy)   # 4 | 10 | 16
  - total: reduce(partial_sum)      # 30 | nothing | nothing
  - loss: 10 * total                # 300 | nothing | nothing
  # Each rank's copy of w gets 10 times that rank's row as its gradient. The
  # backward reduce adds [10, 20], [30, 40] and [50, 60] on rank 0.
  - dx, dw: grad(loss, x, w)
expect:
  dx: {data: [[20, 10], [20, 10], [20, 10]], placement: on(0)}
  dw: {data: [90, 120], placement: on(0)}

# Try: To imitate a plain dist.broadcast, change `broadcast(w)` to
#   `broadcast(detach(w))`. The backward reduce disappears, and a warning says
#   that the gradient of w is zero. That is a mismatch with the expected dw.
