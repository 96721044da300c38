# Write your own codec as a function.
#
# This codec sends 4 bits for each element of a gradient, with error feedback
# (lesson 25). It trains the same model as codecs.yaml. Only the encoded tensors
# are passed to the all_gather, so the output shows the compressed number of
# bytes.
mesh: {dp: 4}
params: {STEPS: 100, B: 64, D: 32, H: 64, C: 16, lr: 1}
inputs:
  x: {shape: [B, D], placement: sharded(0)}
  truth: {shape: [D, C], std: D ** -0.5, placement: replicated}
  w1: {shape: [D, H], std: D ** -0.5, placement: replicated}
  w2: {shape: [H, C], std: H ** -0.5, placement: replicated}
functions:
  loss_of(w, x, y):
    - return: mean((tanh(x @ w[0]) @ w[1] - y) ** 2)
  # This rounds each element to one of the 15 levels from -7 to 7, and packs two
  # elements into each byte.
  encode(g):
    - scale: max(abs(g)) / 7 + 1e-30
    - levels: reshape(round(g / scale) + 7, [1, -1, 2])
    - return: cast(16 * select(levels, 2, 0) + select(levels, 2, 1), u8), reshape(scale, [1, 1, 1])
  # This decodes messages that are stacked along the first dimension, and
  # returns their sum.
  decode(bytes, scales, like):
    - levels: cast(stack([bytes // 16, bytes % 16], dim=2), like=like)
    - return: reshape(sum((levels - 7) * scales, dim=0), [shape(like, 0), shape(like, 1)])
  # This returns the sum over the ranks, and the rounding error of this rank's
  # message. The caller passes that error back in with the next gradient.
  four_bit_all_reduce(g, lost):
    - per_rank:
        - g: g + lost
        - bytes, scale: encode(g)
        - all_bytes, all_scales: all_gather(bytes, scale)
        - total: decode(all_bytes, all_scales, g)
        - lost: g - decode(bytes, scale, g)
    - return: total, lost
steps:
  - y: sin(x @ truth)
  - lost1, lost2: 0, 0
  - repeat: STEPS
    steps:
      - g1, g2: grad(loss_of([w1, w2], x, y), w1, w2)
      - g1, lost1: four_bit_all_reduce(g1, lost1)
      - g2, lost2: four_bit_all_reduce(g2, lost2)
      - w1, w2: w1 - lr * g1, w2 - lr * g2
  - loss: all_reduce(loss_of([w1, w2], x, y))
# A single device rounds the whole gradient, but each rank rounds its own
# partial sum. The two results therefore agree only approximately.
expect:
  loss: {rel_error: 0.01}
