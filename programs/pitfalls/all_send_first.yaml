# Every rank sends first, so none receives.
#
# The ranks pass shards of k around a ring, as in lesson 33. Each rank sends to
# the next rank (dist.send) and receives from the previous one (dist.recv).
#
# A send may block until its receiver calls recv. Here every rank is blocked in
# its send, so the job hangs. A library that buffers small messages can hide
# this until the tensors grow. spmdrun refuses the program, and shows which call
# each rank is waiting in.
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
