# Write your answer to ex13_ring_attention.yaml here. That file has the
# question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex13_ring_attention_starter.yaml \
#     --exercise ex13_ring_attention.yaml --show
#   spmdrun grade ex13_ring_attention.yaml ex13_ring_attention_starter.yaml
steps:
  - per_rank:
      # So far, each query sees only the keys of its own rank.
      - scores: q @ transpose(k) / sqrt(D)
      - visible: unsqueeze(arange(SHARD), 1) >= arange(SHARD)
      - shares: exp(where(visible, scores, -inf))
      - total: sum(shares, dim=1, keepdim=true)
      - weighted: shares @ v
      # TODO: pass the keys and values around the ring, and add each shard that
      # arrives to `total` and `weighted`. Which positions does that shard hold?
      # TODO: keep a running maximum of the scores, so that exp cannot overflow.
      - out: assume(weighted / total, sharded(0))
