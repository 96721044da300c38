description: >
  Optimizers that every program can call.
  The formulas are those of torch.optim. The functions consist of ordinary
  steps, so they work on both replicated and sharded weights. An optimizer's
  state starts as the number 0. To update a whole list or record of weights,
  write map(adam, weights, ...).
functions:
  # This is SGD with momentum. Call it as
  # `w, velocity: sgd(w, g, velocity, lr=0.1, momentum=0.9)`.
  sgd(w, g, velocity, lr, momentum=0.9):
    - velocity: momentum * velocity + g
    - return: w - lr * velocity, velocity

  # Call this as `w, m, v: adam(w, g, m, v, step=i + 1, lr=0.001)`. The step
  # counts from 1.
  adam(w, g, m, v, step, lr, beta1=0.9, beta2=0.999, eps=1e-8):
    - m: beta1 * m + (1 - beta1) * g
    - v: beta2 * v + (1 - beta2) * g * g
    - return: w - lr * (m / (1 - beta1 ** step)) / (sqrt(v / (1 - beta2 ** step)) + eps), m, v

  # AdamW decays the weights, and then takes a step of Adam.
  adamw(w, g, m, v, step, lr, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.01):
    - return: adam(w * (1 - lr * weight_decay), g, m, v, step, lr, beta1, beta2, eps)

  # This is the norm of a list or record of tensors, as if they were one vector.
  # The squares of a sharded tensor are summed over its ranks, and a replicated
  # tensor is counted once. Inside per_rank, the function sees only the rank's
  # local tensors.
  global_norm(tensors):
    - total, flat: 0, leaves(tensors)
    - repeat: len(flat)
      as: i
      steps:
        - squares: sum(flat[i] * flat[i])
        - total: total + all_reduce(squares, axis=partial_axes(squares))
    - return: sqrt(total)

  # This scales the gradients so that their global norm is at most `limit`. Call
  # it as `g1, g2: clip_by_global_norm([g1, g2], 1.0)`.
  clip_by_global_norm(gradients, limit):
    - scale: minimum(1, limit / (global_norm(gradients) + 1e-6))
    - return: map("*", gradients, scale)
