# Write your answer to ex05_data_parallel.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex05_data_parallel_starter.yaml \
#     --exercise ex05_data_parallel.yaml --show
#   spmdrun grade ex05_data_parallel.yaml ex05_data_parallel_starter.yaml
steps:
  # TODO: these are the steps of a single device. Find each value that is only
  # a partial sum on four ranks, and add it up before a step needs the total.
  # You do not need a per_rank block.
  - errors: (tanh(x @ w1) @ w2 - target) ** 2
  - loss: sum(importance * errors) / sum(importance)
  - dw1, dw2: grad(loss, w1, w2)
  - new_w1: w1 - LR * dw1
  - new_w2: w2 - LR * dw2
