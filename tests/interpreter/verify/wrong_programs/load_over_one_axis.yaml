# Of two factors that are terms, one has been averaged over too few axes.
expect_verdict: mismatch
mesh: {dp: 2, ep: 2}
inputs:
  x: {shape: [32, 5], placement: sharded(0)}
  r: {shape: [5, 4], placement: replicated}
steps:
  - per_rank:
      - probs: softmax(x @ r)
      - choice: one_hot(argmax(probs, 1), 4)
      - f: all_reduce(mean(choice, dim=0), op=avg, axis=ep)  # the cause
      - p: mean(probs, dim=0)
      - aux: 4 * sum(f * p)
      - dr: all_reduce(grad(aux, r), op=avg)
      - logged: all_reduce(aux, op=avg)
outputs: [dr, logged]
