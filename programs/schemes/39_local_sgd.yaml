# Local SGD averages weights every few steps.
#
# In local SGD, each rank takes H optimizer steps on its own data without any
# communication, and then the ranks average their weights. That needs one
# all_reduce where DDP needs H. PyTorch provides it as PeriodicModelAverager.
#
# Unlike the earlier schemes, local SGD really does give different weights on
# four ranks than on one. Running the same steps on a single device would
# therefore prove nothing. The `reference` section gives other steps for the
# single device to run: it simulates the workers one after another.
#
# In the output, see that 12 optimizer steps need only 3 all_reduces.
mesh: {dp: 4}
params: {ROUNDS: 3, H: 4, ROWS: 8}
inputs:
  x: {shape: [ROWS * size(), 5], placement: sharded(0)}
  truth: {shape: [5], placement: replicated}   # the weights to be learned
  w: {shape: [5], placement: replicated}
functions:
  local_steps(w, rows, truth):
    - repeat: H
      steps:
        - loss: mean((rows @ w - rows @ truth) ** 2)
        - w: w - 0.1 * grad(loss, w)
    - return: w
steps:
  - repeat: ROUNDS
    steps:
      - per_rank:
          - own_w: local_steps(w, x, truth)
          - w: all_reduce(own_w, op=avg)
# In `reference`, the inputs are whole tensors, and size() is still the number
# of ranks in the mesh.
reference:
  - repeat: ROUNDS
    steps:
      - total: 0
      - repeat: size()
        as: worker
        steps:
          - rows: narrow(x, 0, ROWS * worker, ROWS)
          - total: total + local_steps(w, rows, truth)
      - w: total / size()
outputs: [w]

# Try: In the all_reduce, change `op=avg` to `op=sum`. The reference still
#   averages, so the result is a mismatch.
# Try: Run with `--set ROUNDS=12 --set H=1`. Averaging after every step is
#   equivalent to DDP. It takes the same 12 steps, with four times the traffic.
