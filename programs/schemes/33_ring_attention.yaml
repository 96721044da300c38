# Ring attention passes keys around a ring.
#
# When a sequence is too long for one device, it can be sharded by position.
# This is called context parallelism. Attention is the hard part, because every
# query needs the keys and values of all positions. In ring attention the
# queries stay on their rank, while the shards of the keys and values travel
# around the ring with `shift` (lesson 32). No rank ever holds them all.
#
# A rank computes its softmax one shard at a time. For each query it keeps the
# largest score so far (`top`), the sum of the exponentials (`total`) and the
# values weighted by those exponentials (`weighted`). When a larger score
# arrives, it rescales both sums to the new maximum.
#
# In the output, see that the only communication is N - 1 shifts, and that the
# result equals ordinary attention.
mesh: {cp: 4}   # one axis, named cp for "context parallel"
params: {S: 24, D: 4}   # S positions of width D
inputs:
  q: {shape: [S, D], placement: sharded(0)}
  k: {shape: [S, D], placement: sharded(0)}
  v: {shape: [S, D], placement: sharded(0)}
functions:
  # This adds one shard of keys and values to the running softmax.
  update(q, k, v, top, total, weighted):
    - scores: q @ transpose(k) / sqrt(D)
    - shard_top: max(scores, dim=1, keepdim=true)
    - new_top: maximum(top, shard_top)
    - rescale: exp(top - new_top)
    - exps: exp(scores - new_top)
    - total: rescale * total + sum(exps, dim=1, keepdim=true)
    - weighted: rescale * weighted + exps @ v
    - return: new_top, total, weighted
steps:
  - per_rank:
      - keys, values: [k, v]
      - top, total, weighted: update(q, keys, values, -inf, 0, 0)
      - repeat: size() - 1
        steps:
          - keys, values: shift(keys, values)
          - top, total, weighted: update(q, keys, values, top, total, weighted)
      - out: assume(weighted / total, sharded(0))
expect:
  out: {equals: softmax(q @ transpose(k) / sqrt(D)) @ v}

# Try: To skip the rescaling, change `exp(top - new_top)` to `1`. A single
#   device has only one shard, so it still gets the right result. On four ranks
#   the result is a mismatch.
