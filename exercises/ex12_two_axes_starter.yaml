# Write your answer to ex12_two_axes.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex12_two_axes_starter.yaml \
#     --exercise ex12_two_axes.yaml --show
#   spmdrun grade ex12_two_axes.yaml ex12_two_axes_starter.yaml
steps:
  - hidden: gelu((rms_norm(x) * gain) @ w1)
  # TODO: sum the partial sums, with `axis=dp`, `axis=tp` or `axis=[dp, tp]`.
  - y: hidden @ w2 + bias
  # TODO: which ranks hold different parts of the loss?
  - loss: mean((y - target) ** 2)
  # TODO: the four gradients do not all need the same axes.
  - d_gain, d_w1, d_w2, d_bias: grad(loss, gain, w1, w2, bias)
