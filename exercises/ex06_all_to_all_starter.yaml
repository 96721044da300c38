# Write your answer to ex06_all_to_all.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex06_all_to_all_starter.yaml \
#     --exercise ex06_all_to_all.yaml --show
#   spmdrun grade ex06_all_to_all.yaml ex06_all_to_all_starter.yaml
steps:
  - h: tanh(x @ w_in)
  # TODO: this step gives the right values, but sends too much. How must h be
  # sharded so that each rank can compute a share of the product alone?
  - mixed: tanh(shard(w_tokens, dim=0) @ all_gather(h))
  - y: x + mixed @ w_out
