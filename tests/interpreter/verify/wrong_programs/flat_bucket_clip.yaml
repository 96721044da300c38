# A padded flat bucket is clipped by the norm of the rank's own shard.
expect_verdict: mismatch
mesh: {dp: 2}
inputs:
  x: {shape: [8, 3], placement: sharded(0)}
  a: {shape: [3, 3], placement: replicated}
  b: {shape: [3, 2], placement: replicated}
steps:
  - per_rank:
      - loss: mean((tanh(x @ a) @ b) ** 2)
      - ga, gb: grad(loss, a, b)
      - flat: concat([reshape(ga, [-1]), reshape(gb, [-1])])
      - padded: pad(flat, 0, 0, (size() - 15 % size()) % size())
      - own: reduce_scatter(padded, op=avg)
      - norm: sqrt(sum(own * own))  # the cause
      - own: own * minimum(1, 0.1 / norm)
      - whole: all_gather(own)
      - a: a - reshape(narrow(whole, 0, 0, 9), [3, 3])
outputs: [a]
