# Write your answer to ex01_scatter.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex01_scatter_starter.yaml \
#     --exercise ex01_scatter.yaml --show
#   spmdrun grade ex01_scatter.yaml ex01_scatter_starter.yaml
steps:
  # TODO: give each rank the part of x that it needs.
  - my_x: x
  # TODO: give each rank the part of w that it needs.
  - my_w: w
  - y: my_x @ my_w
