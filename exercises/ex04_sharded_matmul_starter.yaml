# Write your answer to ex04_sharded_matmul.yaml here. That file has the
# question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex04_sharded_matmul_starter.yaml \
#     --exercise ex04_sharded_matmul.yaml --show
#   spmdrun grade ex04_sharded_matmul.yaml ex04_sharded_matmul_starter.yaml
steps:
  - partial_sum: x @ w
  # TODO: these steps give the right values, but send too much. Every rank
  # receives the whole sum, and then keeps only a third of it.
  - total: all_reduce(partial_sum)
  # TODO: once `total` is sharded, this step has nothing left to shard.
  - y: shard(relu(total + bias), dim=0)
