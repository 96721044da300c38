description: The backward pass is more IR, and it copies the instructions of a recompute.
mesh: 2
inputs:
  x: {shape: [4, 3], placement: sharded(0)}
  w: {shape: [3, 2], placement: replicated}
steps:
  - h: recompute(tanh(x @ w))
  - g: all_reduce(grad(sum(h * h), w))
outputs: [g]
