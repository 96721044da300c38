# In a ring, each rank sends to the right and then receives from the left.
# A send may block until it is received, and nobody is receiving. A library that buffers small messages hides that.
expect_verdict: refused
expect_error: would-hang
mesh: 4
inputs:
  q: {shape: [2 * size(), 5], placement: sharded(0)}
  k: {shape: [3 * size(), 5], placement: sharded(0)}
steps:
  - per_rank:
      - best: max(q @ k.T, dim=1)
      - repeat: size() - 1
        steps:
          - _: send(k, dst=(rank() + 1) % size())
          - k: recv(like=k, src=(rank() - 1) % size())
          - best: maximum(best, max(q @ k.T, dim=1))
      - best: assume(best, sharded(0))
outputs: [best]
