description: Values that one rank holds, a send between stages, and a number that differs by rank.
mesh: 2
inputs:
  x: {shape: [2, 3], placement: on(0)}
  w: {shape: [3, 3], placement: on(1)}
  b: {shape: [4], placement: sharded(0)}
steps:
  - y: broadcast(send(relu(x), to=1) @ w)
  - per_rank:
      - c: all_gather(b + 0 * rank(), dim=0)
outputs: [y, c]
