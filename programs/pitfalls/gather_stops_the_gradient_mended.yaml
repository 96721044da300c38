# Fixed: the gather passes gradients back.
#
# Each rank compares its own rows of z with the rows of all ranks, as a
# contrastive loss does (lesson 23). The gradient of z must come from both sides
# of that comparison.
#
# With grad=adjoint (torch.distributed.nn.functional.all_gather), the backward
# pass sends each row's gradient to the rank that owns the row.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: replicated}
steps:
  - per_rank:
      - z: tanh(x @ w)
      - all_z: all_gather(z, grad=adjoint)
      - own_loss: mean(logsumexp(z @ transpose(all_z), dim=1))
      - own_dw: grad(own_loss, w)
      - loss, dw: all_reduce(own_loss, own_dw, op=avg)
outputs: [loss, dw]
