# Each layer needs one dimension whole, so the other dimension is sharded.
steps:
  - h: tanh(x @ w_in)
  - by_channel: all_to_all(h, dim=1)      # all the tokens of two channels
  - mixed: tanh(w_tokens @ by_channel)
  - by_token: all_to_all(mixed, dim=0)    # all the channels of three tokens
  - y: x + by_token @ w_out
