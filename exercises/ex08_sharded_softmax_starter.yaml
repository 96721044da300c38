# Write your answer to ex08_sharded_softmax.yaml here. That file has the
# question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex08_sharded_softmax_starter.yaml \
#     --exercise ex08_sharded_softmax.yaml --show
#   spmdrun grade ex08_sharded_softmax.yaml ex08_sharded_softmax_starter.yaml
steps:
  # TODO: subtract something from each row, so that exp cannot overflow.
  - shifted: logits
  # TODO: divide by a sum over all the classes.
  - probabilities: exp(shifted) / sum(exp(shifted), dim=1, keepdim=true)
  # TODO: compute the entropy, -sum(p * log(p)), of each row.
  - entropy: zeros([ROWS])
