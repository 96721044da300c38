# all_gather gives every rank all the shards.
#
# `gather` collects the shards on one rank. `all_gather` collects them on every
# rank, so it turns a sharded tensor into a replicated one. In PyTorch it is
# dist.all_gather_into_tensor, or dist.all_gather followed by torch.cat.
#
# Use it when a computation needs data from other ranks, as a running sum does.
# In the output, the all_gather sends 48 bytes: each of the three 8-byte shards
# goes to two other ranks.
mesh: 3
inputs:
  x: {data: [1, 2, 3, 4, 5, 6], placement: sharded(0)}   # 1 2 | 3 4 | 5 6
steps:
  - whole: all_gather(x)        # 1 2 3 4 5 6 on every rank
  - running: cumsum(whole, 0)   # 1 3 6 10 15 21 on every rank
  # `shard` is another name for `scatter`. Every rank already has all of
  # `running`, so each keeps its own slice and nothing is sent.
  - own: shard(running)         # 1 3 | 6 10 | 15 21
outputs: [whole]
expect:
  own: {data: [1, 3, 6, 10, 15, 21]}

# Try: Run with `--ranks 6`. On N ranks each shard goes to N - 1 others, so the
#   traffic (the total of the bytes sent) grows from 48 bytes to 120.
# Try: In the first step, change `all_gather(x)` to `broadcast(gather(x))`. The
#   values are the same, but the two collectives send 64 bytes in all.
