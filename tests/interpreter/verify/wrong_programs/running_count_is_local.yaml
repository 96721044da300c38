# A running count takes the rank's own counts. For some iterations the assignments are still right.
expect_verdict: mismatch
mesh: 2
inputs:
  x: {shape: [16, 3], placement: sharded(0)}
  book: {shape: [4, 3], placement: replicated}
steps:
  - per_rank:
      - cs: ones([4])
      - es: book
      - repeat: 3
        steps:
          - d: 2 * x @ transpose(book) - sum(book ** 2, dim=1)
          - hot: one_hot(argmax(d, 1), 4)
          - counts: sum(hot, dim=0)
          - sums: transpose(hot) @ x
          - all_counts, all_sums: all_reduce(counts, sums)
          - cs: 0.9 * cs + 0.1 * counts  # the cause
          - es: 0.9 * es + 0.1 * all_sums
          - book: es / unsqueeze(cs, 1)
outputs: [book]
