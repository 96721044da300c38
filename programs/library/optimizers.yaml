description: >
  Functions that every program may call. They are ordinary steps, so they work on replicated and sharded weights
  alike. State starts as 0, and map(adam, weights, ...) updates a whole tree.
  The formulas are those of torch.optim.
functions:
  # w, velocity: sgd(w, g, velocity, lr=0.1, momentum=0.9)
  sgd(w, g, velocity, lr, momentum=0.9):
    - velocity: momentum * velocity + g
    - return: w - lr * velocity, velocity

  # w, m, v: adam(w, g, m, v, step=i + 1, lr=0.001). The step counts from 1.
  adam(w, g, m, v, step, lr, beta1=0.9, beta2=0.999, eps=1e-8):
    - m: beta1 * m + (1 - beta1) * g
    - v: beta2 * v + (1 - beta2) * g * g
    - return: w - lr * (m / (1 - beta1 ** step)) / (sqrt(v / (1 - beta2 ** step)) + eps), m, v

  # Adam, after the weights have decayed.
  adamw(w, g, m, v, step, lr, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.01):
    - return: adam(w * (1 - lr * weight_decay), g, m, v, step, lr, beta1, beta2, eps)

  # The norm of a tree of tensors, as if they were one vector. A sharded tensor's squares are summed over the ranks
  # that share it, and a replicated one counts once. Inside per_rank it sees only the rank's own pieces.
  global_norm(tensors):
    - total, flat: 0, leaves(tensors)
    - repeat: len(flat)
      as: i
      steps:
        - squares: sum(flat[i] * flat[i])
        - total: total + all_reduce(squares, axis=partial_axes(squares))
    - return: sqrt(total)

  # g1, g2: clip_by_global_norm([g1, g2], 1.0)
  clip_by_global_norm(gradients, limit):
    - scale: minimum(1, limit / (global_norm(gradients) + 1e-6))
    - return: map("*", gradients, scale)
