# Write your answer to ex10_zero1.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex10_zero1_starter.yaml \
#     --exercise ex10_zero1.yaml --show
#   spmdrun grade ex10_zero1.yaml ex10_zero1_starter.yaml
steps:
  # TODO: these steps give the right values, but send half as much again as the
  # budget allows. How much of the gradient does a rank's update need?
  - g: all_reduce(grad(mean((x @ w - target) ** 2), w))
  # TODO: the norm must still be the norm of the whole gradient.
  - norm: sqrt(sum(g * g))
  - clipped: g * minimum(1, LIMIT / (norm + 1e-6))
  - my_w, new_m, new_v: adam(w, clipped, m, v, step=STEP, lr=LR)
  - new_w: all_gather(my_w)
