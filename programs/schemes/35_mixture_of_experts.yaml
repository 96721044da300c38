# A mixture of experts routes with all_to_all.
#
# A mixture-of-experts layer has several small networks, called experts, and a
# router that chooses an expert for each token. With expert parallelism, each
# rank holds some of the experts. One all_to_all sends the tokens to their
# experts, and a second one brings the results back.
#
# To give the messages a fixed size, each expert accepts at most CAPACITY tokens
# from each group of tokens (here, one group for each rank). This limit is the
# expert capacity. Unused slots are filled with zeros, and tokens beyond the
# limit are dropped, so their output is zero.
#
# In the output, find the two all_to_alls of the forward pass. Add
# `--watch dropped` to see how many tokens were dropped.
mesh: {ep: 4}   # one axis, named ep for "expert parallel"
params: {GROUPS: size(), TOKENS: 8, EXPERTS: 8, CAPACITY: 2, D: 6}
inputs:
  x: {shape: [GROUPS, TOKENS, D], placement: sharded(0)}
  router: {shape: [D, EXPERTS], placement: replicated}
  experts: {shape: [EXPERTS, D, D], std: 0.4, placement: sharded(0)}
steps:
  # The gates are the router's probabilities. A token takes the largest.
  - gates: softmax(x @ router)
  - chosen: one_hot(argmax(gates, -1), EXPERTS)
  # This is 1 for the first token that chose an expert, 2 for the next, etc.
  - slot: cumsum(chosen, 1) * chosen
  # route[g, t, e, c] is 1 if token t of group g has slot c of expert e. In the
  # einsums, d and f are the features of the input and of the output.
  - route: unsqueeze(slot, -1) == arange(CAPACITY) + 1
  - route: cast(route, like=x)
  - to_send: einsum("gtec,gtd->gecd", route, x)
  # The sharding changes from groups to experts, and then back.
  - received: all_to_all(to_send, dim=1)
  - results: einsum("gecd,edf->gecf", received, experts)
  - returned: all_to_all(gelu(results), dim=0)
  - y: einsum("gtec,gte,gecf->gtf", route, gates, returned)
  - dropped: GROUPS * TOKENS - all_reduce(sum(route))
  # An expert has processed all of its tokens on its own rank, so its gradient
  # is complete. The router is replicated, so its gradient must be synchronized
  # as in DDP.
  - loss: mean(y ** 2)
  - d_experts, d_router: grad(loss, experts, router)
  - d_router: all_reduce(d_router)
outputs: [dropped, y, d_experts, d_router]

# Try: Run with `--set CAPACITY=8 --watch dropped`. No token is dropped now, but
#   the all_to_alls send four times as many bytes, and most of those are zeros.
