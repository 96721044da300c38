# Local SGD: each rank takes several steps alone, and then they average their weights.
# That saves all but one all_reduce in H. But it is another algorithm on 4 ranks than on 1, so running these steps on
# one device proves nothing. `reference` says what one device has to compute: it plays the workers in turn.
mesh: {dp: 4}
params: {ROUNDS: 3, H: 4, ROWS: 8}
inputs:
  x: {shape: [ROWS * size(), 5], placement: sharded(0)}
  truth: {shape: [5], placement: replicated}
  w: {shape: [5], placement: replicated}
functions:
  alone(w, rows, truth):
    - repeat: H
      steps:
        - w: w - 0.1 * grad(mean((rows @ w - rows @ truth) ** 2), w)
    - return: w
steps:
  - repeat: ROUNDS
    steps:
      - per_rank:
          - w: all_reduce(alone(w, x, truth), op=avg)
reference:      # here the inputs are whole, and size() is that of the real mesh
  - repeat: ROUNDS
    steps:
      - total: 0
      - repeat: size()
        as: worker
        steps:
          - total: total + alone(w, narrow(x, 0, ROWS * worker, ROWS), truth)
      - w: total / size()
outputs: [w]

# Try: change `op=avg` to `op=sum`. The reference still averages, so that is a mismatch.
# Try: `--set ROUNDS=12 --set H=1`. That is DDP: as many steps, and four times the traffic.
