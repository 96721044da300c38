# Two ways to differentiate a gathered loss.
#
# Some losses need the whole batch, so every rank gathers all the outputs and
# computes the same loss. In a PyTorch script, each rank then calls backward()
# on its own copy of that loss. What the gather does in the backward pass
# depends on which call you used. In `per_rank` you say which, with `grad=`:
#
#     grad=adjoint   torch.distributed.nn.functional.all_gather. Its backward
#                    pass (its "adjoint") sums the gradients from all ranks.
#     grad=local     dist.all_gather, after which the rank puts its own tensor
#                    back in the list. Its backward pass sends nothing.
#     grad=none      dist.all_gather alone. No gradient passes through it.
#
# The first two are both correct, if the gradients are then combined in the
# matching way. To check by hand, note that the loss is sum(y) ** 2 / 2, so the
# gradient of each y is sum(y), which is 2. The true dw is therefore twice the
# sum of the rows of x: [8, 12].
mesh: 2
inputs:
  x: {data: [[1, 2], [3, 4]], placement: sharded(0)}   # 1 2 | 3 4
  w: {data: [-1, 1], placement: replicated}
steps:
  - per_rank:
      # With grad=adjoint, N copies of the loss each contribute a gradient,
      # which makes it N times too large. DDP's average divides by N again.
      - y: all_gather(x @ w, grad=adjoint)     # 1 1 on every rank
      - own_dw: grad(sum(y) ** 2 / 2, w)       # 4 8 | 12 16
      - averaged: all_reduce(own_dw, op=avg)   # 8 12 on every rank
      # With grad=local, each rank gets the gradient for its own rows, once.
      # These are partial sums, so they must be added and not averaged.
      - y: all_gather(x @ w, grad=local)       # 1 1 on every rank
      - own_dw: grad(sum(y) ** 2 / 2, w)       # 2 4 | 6 8
      - summed: all_reduce(own_dw)             # 8 12 on every rank
expect:
  averaged: {data: [8, 12]}
  summed: {data: [8, 12]}

# In the output, only the first gather sends bytes in the backward pass. The two
# wrong combinations are the pitfalls n_times_too_big and n_times_too_small.

# Try: In the second gather, change `grad=local` to `grad=none`. No gradient
#   reaches w, so `summed` is zero, which is a mismatch.
