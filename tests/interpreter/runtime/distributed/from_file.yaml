mesh: 2
inputs:
  x: {file: x.npy, placement: sharded(0)}
steps:
  - y: all_gather(x)
outputs: [y]
