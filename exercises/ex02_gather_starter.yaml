# Write your answer to ex02_gather.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex02_gather_starter.yaml \
#     --exercise ex02_gather.yaml --show
#   spmdrun grade ex02_gather.yaml ex02_gather_starter.yaml
steps:
  - embeddings: x @ w
  # TODO: a rank holds only its own embeddings. Which operand must be whole?
  - similarity: embeddings @ transpose(embeddings)
  # TODO: bring the totals to rank 0.
  - totals: sum(similarity, dim=1)
