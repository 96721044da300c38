# Fixed: rank 0 broadcasts its weights first.
#
# Each rank initializes its own random weights, so the placement of w is
# `varying` (lesson 13). Data parallel training (lesson 17) needs the same
# weights on all ranks.
#
# A dist.broadcast gives every rank the weights of rank 0 before training
# starts. DDP's constructor does this for you.
expect_verdict: verified
mesh: 4
inputs:
  x: {shape: [24, 5], placement: sharded(0)}
  w: {shape: [5, 3], placement: varying}
steps:
  - per_rank:
      - w: broadcast(w, root=0)
      - loss: mean(tanh(x @ w))
      - w: w - 0.1 * all_reduce(grad(loss, w), op=avg)
outputs: [w]
