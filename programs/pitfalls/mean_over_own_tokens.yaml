# Each rank averages over its own tokens.
#
# The sequences in a batch are padded to the same length, and the loss should be
# the mean over the real tokens. All ranks have tensors of the same shape, but
# they have different numbers of real tokens.
#
# Each rank divides by its own number of real tokens, as F.cross_entropy does
# with ignore_index, and the results are averaged. A token on a rank with short
# sequences then counts for more than one on a rank with long sequences. spmdrun
# reports a mismatch.
expect_verdict: mismatch
mesh: 4
inputs:
  token_loss: {shape: [24, 16], init: uniform, placement: sharded(0)}
  lengths:
    shape: [24, 1]
    init: randint
    low: 1
    high: 17
    placement: sharded(0)
steps:
  - per_rank:
      - real: arange(16) < lengths
      - loss: all_reduce(sum(token_loss * real) / sum(real), op=avg)
outputs: [loss]
