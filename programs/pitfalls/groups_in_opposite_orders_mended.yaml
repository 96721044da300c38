# Fixed: all ranks use their groups in one order.
#
# The gradient g is sharded along both axes of the mesh (lesson 12). Its norm
# needs one dist.all_reduce in the dp group and one in the tp group.
#
# Every rank reduces over dp first and over tp second, so the members of each
# group make the same call at the same time.
expect_verdict: verified
mesh: {dp: 2, tp: 2}
inputs:
  g: {shape: [6, 6], placement: {dp: sharded(0), tp: sharded(1)}}
steps:
  - per_rank:
      - squares: sum(g * g)
      - squares: all_reduce(squares, axis=dp)
      - squares: all_reduce(squares, axis=tp)
      - norm: sqrt(squares)
outputs: [norm]
