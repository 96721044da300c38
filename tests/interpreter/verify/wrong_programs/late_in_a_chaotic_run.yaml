# Each iteration magnifies rounding, so the ranks would part from one device long before the mistake.
expect_verdict: mismatch
mesh: 3
inputs:
  x: {shape: [9, 2], init: uniform, placement: sharded(0)}
steps:
  - per_rank:
      - z: all_reduce(mean(x, dim=0), op=avg)
      - repeat: 200
        as: i
        steps:
          - z: all_reduce(sum(x * (3.99 * z * (1 - z)), dim=0)) / all_reduce(sum(x, dim=0))
          - z: z * (1 - 0.01 * (i == 150) * rank())  # the cause
outputs: [z]
