# Every rank divides by the importance of the whole batch. The ranks' losses and
# gradients are then partial sums of the true ones.
steps:
  - errors: (tanh(x @ w1) @ w2 - target) ** 2
  - own_loss: sum(importance * errors) / all_reduce(sum(importance))
  - dw1, dw2: grad(own_loss, w1, w2)
  # One call can carry several tensors, like a bucket in PyTorch's DDP.
  - loss, dw1, dw2: all_reduce(own_loss, dw1, dw2)
  - new_w1: w1 - LR * dw1
  - new_w2: w2 - LR * dw2
