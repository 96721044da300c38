# A mixture of experts that drops no tokens.
#
# Lesson 35 pads its messages to a fixed size, and drops the tokens that do not
# fit. A dropless mixture of experts sends each rank exactly the tokens that
# chose its experts. The sizes of the messages then depend on the router, and
# are known only during the run. In PyTorch, you exchange the counts first, and
# pass them to dist.all_to_all_single as its split sizes.
#
# Here all_to_all(rows, counts=...) does both. It returns the received rows, and
# how many came from each rank. Its receive buffer still needs a fixed size, so
# CAPACITY allows for the worst case, in which every token goes to the same
# rank. Only the real rows are sent, so the bytes in the output change with
# `--seed`.
mesh: {ep: 4}
params:
  TOKENS: 8   # tokens on each rank
  TOP: 2      # experts that each token is sent to
  LOCAL: 2    # experts on each rank
  EXPERTS: LOCAL * size()
  CAPACITY: TOP * TOKENS * size()
  D: 6
inputs:
  x: {shape: [TOKENS * size(), D], placement: sharded(0)}
  router: {shape: [D, EXPERTS], placement: replicated}
  experts: {shape: [EXPERTS, D, D], std: 0.4, placement: sharded(0)}
steps:
  - per_rank:
      - gates, chosen: topk(softmax(x @ router), TOP)
      # Each token is sent once for each expert that it chose. Sorting those
      # copies by expert also sorts them by destination rank.
      - chosen: reshape(chosen, [-1])
      - order: argsort(chosen)
      - counts: bincount(chosen // LOCAL, size())
      # embedding(i, x) is x[i] in PyTorch. `ids` says which of the
      # destination's experts each row is for.
      - rows: embedding(order // TOP, x)
      - ids: embedding(order, chosen[:, None] % LOCAL)
      - rows, received: all_to_all(rows, counts=counts, capacity=CAPACITY)
      - ids, _: all_to_all(ids, counts=counts, capacity=CAPACITY)
      # The mask selects each row's expert. A real implementation would use a
      # grouped matrix product.
      - mask: cast(ids == arange(LOCAL), like=x)
      - out: gelu(einsum("te,td,edf->tf", mask, rows, experts))
      # The results go back to their ranks, and into their original order.
      - out, _: all_to_all(out, counts=received, capacity=TOP * TOKENS)
      - out: embedding(argsort(order), out)
      - out: reshape(out, [TOKENS, TOP, D])
      - y: assume(einsum("tk,tkd->td", gates, out), sharded(0))
  # As in lesson 35, only the router's gradient needs to be synchronized.
  - loss: mean(y ** 2)
  - dx, d_experts, d_router: grad(loss, x, experts, router)
  - d_router: all_reduce(d_router)
# The reference applies every expert to every token, and then keeps only the
# results of the chosen experts.
reference:
  - gates, chosen: topk(softmax(x @ router), TOP)
  - mask: cast(one_hot(chosen, EXPERTS), like=x)
  - out: gelu(einsum("td,edf->tef", x, experts))
  - y: einsum("tk,tke,tef->tf", gates, mask, out)
  - loss: mean(y ** 2)
  - dx, d_experts, d_router: grad(loss, x, experts, router)
outputs: [y, dx, d_experts, d_router]

# Try: Run with `--set CAPACITY=16`, which would be enough if the router spread
#   the tokens evenly. It does not, and no token may be dropped, so the run is
#   refused.
# Try: Run `spmdrun plan` with `--set TOKENS=4096 --set D=1024`. A plan cannot
#   know the counts, so it gives an upper bound, with a warning that says so.
