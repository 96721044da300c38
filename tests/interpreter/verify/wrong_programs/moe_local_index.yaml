# Every rank takes the gates of the first experts.
expect_verdict: mismatch
mesh: {ep: 2}
inputs:
  x: {shape: [6, 3], placement: replicated}
  r: {shape: [3, 4], placement: replicated}
  w: {shape: [4, 3, 3], placement: sharded(0)}
steps:
  - per_rank:
      - gates: softmax(x @ r)
      - e: shape(w, 0)
      - mine: narrow(gates, 1, 0, e)  # the cause
      - out: einsum("td,edf,te->tf", x, w, mine)
      - y: all_reduce(out)
outputs: [y]
