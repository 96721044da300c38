# Mended: all ranks take their groups in one order.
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
