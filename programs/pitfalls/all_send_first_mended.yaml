# Fixed: the send does not block.
#
# The ranks pass shards of k around a ring, as in lesson 33. Each rank sends to
# the next rank (dist.send) and receives from the previous one (dist.recv).
#
# With async=true (dist.isend), the send returns at once, so every rank reaches
# its recv. A rank waits for its send only after that.
expect_verdict: verified
mesh: 4
inputs:
  q: {shape: [2 * size(), 5], placement: sharded(0)}
  k: {shape: [3 * size(), 5], placement: sharded(0)}
steps:
  - per_rank:
      - best: max(q @ k.T, dim=1)
      - repeat: size() - 1
        steps:
          - sending: send(k, dst=(rank() + 1) % size(), async=true)
          - k: recv(like=k, src=(rank() - 1) % size())
          - _: wait(sending)
          - best: maximum(best, max(q @ k.T, dim=1))
      - best: assume(best, sharded(0))
outputs: [best]
