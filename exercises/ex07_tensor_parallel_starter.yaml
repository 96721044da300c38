# Write your answer to ex07_tensor_parallel.yaml here. That file has the
# question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex07_tensor_parallel_starter.yaml \
#     --exercise ex07_tensor_parallel.yaml --show
#   spmdrun grade ex07_tensor_parallel.yaml ex07_tensor_parallel_starter.yaml
steps:
  # TODO: every rank repeats all of this step. Shard the weights so that gelu
  # and the elementwise product need no communication.
  - hidden: gelu(x @ w_gate) * (x @ w_up)
  # TODO: sum the partial sums, and count x and the bias only once.
  - y: x + hidden @ w_down + bias
  # TODO: make sure that every rank ends with the whole gradient.
  - dx: grad(sum(y * dy), x)
