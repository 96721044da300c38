# Mix channels, then tokens, then channels.
#
# Start: `x` has a row for each token and a column for each channel. Each of
# four ranks holds three tokens, and a copy of the three weights.
#
# Goal: compute the three layers of the reference, which resemble an MLP-Mixer.
# The first and the last layer combine the channels of each token. The middle
# layer combines the tokens of each channel. `y` must end as sharded(0).
#
# Allowed: all_to_all, all_gather, reduce_scatter and scatter. Part of the
# exercise is to choose between them.
#
# Budget: `bytes` limits the total traffic to half of what one all_gather of the
# activations would send. `rank_flops` limits the arithmetic that any one rank
# does in matrix products to a quarter of the whole.
#
# Lessons 6 and 11 help. Lesson 34 applies the same idea to attention.
mesh: 4
params: {TOKENS: 12, CHANNELS: 8}
inputs:
  x: {shape: [TOKENS, CHANNELS], placement: sharded(0)}
  w_in: {shape: [CHANNELS, CHANNELS], std: 0.4, placement: replicated}
  w_tokens: {shape: [TOKENS, TOKENS], std: 0.4, placement: replicated}
  w_out: {shape: [CHANNELS, CHANNELS], std: 0.4, placement: replicated}
reference:
  - h: tanh(x @ w_in)
  - mixed: tanh(w_tokens @ h)
  - y: x + mixed @ w_out
outputs: [y]
expect:
  y: {placement: sharded(0)}
allow: [all_to_all, all_gather, reduce_scatter, scatter]
budget:
  bytes: 4 * 2 * (size() - 1) * TOKENS * CHANNELS / size()
  rank_flops: 2 * TOKENS * CHANNELS * (2 * CHANNELS + TOKENS) / size()
