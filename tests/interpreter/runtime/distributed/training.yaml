mesh: {dp: 2, tp: 2}
params: {scale: 1}
inputs:
  x: {shape: [7, 6], placement: {dp: sharded(0)}}
  w: {shape: [6, 5], placement: {tp: sharded(1)}}
steps:
  - repeat: 3
    steps:
      - loss: mean((x @ w) ** 2)
      - dw: grad(loss, w)
      - w: w - 0.1 * all_reduce(dw, axis=dp)
  - whole: all_gather(w, axis=tp)
  - per_rank:
      - count: all_reduce(1) / size() + (scale - 1) * size()
outputs: [whole, count]
