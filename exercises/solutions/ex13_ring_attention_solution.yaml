# The queries stay on their ranks, and the keys and values go around the ring.
# For each query, a rank keeps the largest score so far, the sum of the
# exponentials, and the sum of the values that they weight.
functions:
  add_shard(q, keys, values, owner, largest, total, weighted):
    # The mask compares positions in the whole sequence.
    - query_at: unsqueeze(rank() * SHARD + arange(SHARD), 1)
    - key_at: owner * SHARD + arange(SHARD)
    - scores: where(query_at >= key_at, q @ transpose(keys) / sqrt(D), -inf)
    - new_largest: maximum(largest, max(scores, dim=1, keepdim=true))
    - rescale: exp(largest - new_largest)
    - shares: exp(scores - new_largest)
    - total: rescale * total + sum(shares, dim=1, keepdim=true)
    - return: new_largest, total, rescale * weighted + shares @ values
steps:
  - per_rank:
      # A rank starts with its own shard, in which every query sees a key. The
      # largest score is then finite, even if a later shard is wholly masked.
      - keys, values: k, v
      - largest, total, weighted: add_shard(q, k, v, rank(), -inf, 0, 0)
      - repeat: size() - 1
        as: hop
        steps:
          - keys, values: shift(keys, values)
          - owner: (rank() - hop - 1) % size()
          - largest, total, weighted:
              add_shard(q, keys, values, owner, largest, total, weighted)
      - out: assume(weighted / total, sharded(0))
