mesh: 4
params: {rounds: 1000000000}
inputs:
  x: {shape: [64], placement: sharded(0)}
steps:
  - repeat: rounds
    steps:
      - x: sin(x) + all_reduce(mean(x))
outputs: [x]
