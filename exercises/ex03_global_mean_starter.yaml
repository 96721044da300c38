# Write your answer to ex03_global_mean.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex03_global_mean_starter.yaml \
#     --exercise ex03_global_mean.yaml --show
#   spmdrun grade ex03_global_mean.yaml ex03_global_mean_starter.yaml
steps:
  # TODO: this is only a partial sum, because each rank sees only its own rows.
  - average: mean(x, dim=0)
  # TODO: `var` needs all the rows on one rank. Write the variance as a mean.
  - variance: ones([COLUMNS])
  - y: (x - average) / sqrt(variance + 1e-5)
