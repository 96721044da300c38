# dist.all_gather passes no gradient back.
#
# Each rank compares its own rows of z with the rows of all ranks, as a
# contrastive loss does (lesson 23). The gradient of z must come from both sides
# of that comparison.
#
# Autograd does not track a plain dist.all_gather, which is grad=none here. The
# gathered side therefore gets no gradient. In the output, the loss is right and
# only dw is a mismatch, so a check of the loss would not find this.
expect_verdict: mismatch
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - z: tanh(x @ w)
      - all_z: all_gather(z, grad=none)
      - own_loss: mean(logsumexp(z @ transpose(all_z), dim=1))
      - own_dw: grad(own_loss, w)
      - loss, dw: all_reduce(own_loss, own_dw, op=avg)
outputs: [loss, dw]
