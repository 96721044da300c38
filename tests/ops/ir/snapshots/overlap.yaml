description: Each collective ends just before its result is first needed, so the product between them overlaps it.
mesh: 2
inputs:
  x: {shape: [4, 6], placement: sharded(1)}
  w: {shape: [6, 2], placement: sharded(0)}
  v: {shape: [4, 4], placement: replicated}
steps:
  - y: all_reduce(x @ w)
  - u: v @ v
  - z: u @ y
outputs: [z]
