# One of two gradients is summed over dp. The other weight only goes wrong an iteration later.
expect_verdict: mismatch
mesh: {dp: 2, tp: 2}
inputs:
  x: {shape: [8, 4], placement: {dp: sharded(0)}}
  w: {shape: [4, 6], placement: {tp: sharded(1)}}
  v: {shape: [6, 2], placement: {tp: sharded(0)}}
steps:
  - per_rank:
      - repeat: 3
        steps:
          - h: tanh(x @ w)
          - out: all_reduce(h @ v, axis=tp, grad=local)
          - loss: mean(out ** 2)
          - gw, gv: grad(loss, w, v)
          - gw: all_reduce(gw, axis=dp, op=avg)
          - gv: all_reduce(gv, axis=dp)  # the cause
          - w: w - 0.1 * gw
          - v: v - 0.1 * gv
      - w: assume(w, dp=replicated, tp=sharded(1))
outputs: [w]
