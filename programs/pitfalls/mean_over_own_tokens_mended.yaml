# Fixed: the loss is divided by the total count.
#
# The sequences in a batch are padded to the same length, and the loss should be
# the mean over the real tokens. All ranks have tensors of the same shape, but
# they have different numbers of real tokens.
#
# One all_reduce adds the losses and another adds the token counts. The division
# comes last, so every token has the same weight.
expect_verdict: verified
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
      - loss: all_reduce(sum(token_loss * real)) / all_reduce(sum(real))
outputs: [loss]
