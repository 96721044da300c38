# Each back end has to draw what the f64 evaluation does, in a loop and in a backward pass too.
mesh: {dp: 2, tp: 2}
inputs:
  x: {shape: [5, 12], placement: {dp: sharded(0), tp: sharded(1)}}
  w: {shape: [12, 7], placement: {tp: sharded(0)}}
steps:
  - uniform: rand_like(x, dtype=bf16)
  - normal: randn_like(x)
  - repeat: 8
    steps:
      - y: all_reduce(recompute(dropout(dropout(x, 0.1) @ w, 0.25)), axis=tp)
      - w: w - 0.01 * all_reduce(grad(sum(y * y), w), axis=dp) + 0.1 * randn_like(w)
outputs: [uniform, normal, y, w]
