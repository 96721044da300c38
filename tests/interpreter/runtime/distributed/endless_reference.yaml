# Two ranks finish at once, but one device does not.
mesh: 2
inputs:
  x: {shape: [8], placement: replicated}
steps:
  - per_rank:
      - repeat: 1 + (2 - size()) * 1000000000
        steps:
          - x: sin(x)
outputs: [x]
