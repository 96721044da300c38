# Ranks use two groups in opposite orders.
#
# The gradient g is sharded along both axes of the mesh (lesson 12). Its norm
# needs one dist.all_reduce in the dp group and one in the tp group.
#
# Some ranks start with dp and the others with tp, which can happen when each
# process iterates over a Python set of groups. Every rank then waits for a
# partner that is waiting in another group, so the job hangs. spmdrun refuses
# the program, and shows which call each rank is waiting in.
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
