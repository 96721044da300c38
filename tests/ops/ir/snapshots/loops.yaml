description: A loop's first iterations are written out, and the rest are one region. Regions nest.
mesh: 2
inputs:
  x: {shape: [4], placement: sharded(0)}
steps:
  - repeat: 10
    steps:
      - repeat: 5
        as: i
        steps:
          - x: x * 0.5 + i
      - x: x - all_reduce(mean(x))
outputs: [x]
