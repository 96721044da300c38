description: A library operation and a codec are named scopes around their primitives.
mesh: 2
inputs:
  x: {shape: [4, 6], placement: sharded(0)}
steps:
  - p: softmax(x, dim=1)
  - total: all_reduce(sum(p, dim=0), codec=bf16)
expect:
  total: {rel_error: 0.05}
