# Some ranks sum a squared norm over their two groups in one order, and some in the other.
# That happens when each process walks a `set` of groups. Each call has its partners, but they are waiting elsewhere.
expect_verdict: refused
expect_error: would-hang
mesh: {dp: 2, tp: 2}
inputs:
  g: {shape: [6, 6], placement: {dp: sharded(0), tp: sharded(1)}}
steps:
  - per_rank:
      - squares: sum(g * g)
      - if: rank(dp) == rank(tp)
        steps:
          - squares: all_reduce(squares, axis=dp)
          - squares: all_reduce(squares, axis=tp)
        else:
          - squares: all_reduce(squares, axis=tp)
          - squares: all_reduce(squares, axis=dp)
      - norm: sqrt(squares)
outputs: [norm]
