# A gradient is a partial sum along each axis on which its parameter is
# replicated and the ranks did different work with that parameter.
steps:
  - hidden: gelu((rms_norm(x) * gain) @ w1)
  - y: all_reduce(hidden @ w2, axis=tp) + bias
  - loss: all_reduce(mean((y - target) ** 2), axis=dp)
  - d_gain, d_w1, d_w2, d_bias: grad(loss, gain, w1, w2, bias)
  # The ranks along tp hold different shards of the weights, and all did the
  # same work with the bias. So these three are summed along dp only.
  - d_w1, d_w2, d_bias: all_reduce(d_w1, d_w2, d_bias, axis=dp)
  # Each rank used the gain with other samples or with other columns of w1.
  - d_gain: all_reduce(d_gain, axis=[dp, tp])
