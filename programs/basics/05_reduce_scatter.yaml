# reduce_scatter sums, and shards the total.
#
# `reduce_scatter` (dist.reduce_scatter_tensor) adds up the ranks' partial sums,
# and gives each rank only one shard of the total. An all_gather of those shards
# completes the job, so an all_reduce equals a reduce_scatter followed by an
# all_gather.
#
# Compare the bytes in the output. The two halves send 24 bytes each, and the
# all_reduce sends 48, so splitting it costs no extra traffic. Between the
# halves each of N ranks holds only 1/N of the data, and any work done there is
# shared among the ranks. Lessons 27 and 29 use this to save memory.
mesh: 3
inputs:
  x: {data: [[1, 2, 3], [10, 20, 30], [100, 200, 300]], placement: sharded(0)}
steps:
  - partial_sum: sum(x, dim=0)             # 1 2 3 | 10 20 30 | 100 200 300
  - shards: reduce_scatter(partial_sum)    # 111 | 222 | 333
  - in_two_steps: all_gather(shards)       # 111 222 333 on every rank
  - in_one_step: all_reduce(partial_sum)   # 111 222 333 on every rank
outputs: [shards]
expect:
  in_two_steps: {data: [111, 222, 333]}
  in_one_step: {data: [111, 222, 333]}

# Try: Run with `--ranks 2`. The bytes of the two halves still add up to the
#   bytes of the all_reduce.
