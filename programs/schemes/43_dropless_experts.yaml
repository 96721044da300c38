# A dropless mixture of experts: each rank sends an expert just the tokens that chose it.
# Lesson 35 pads its messages to a fixed size, and drops what does not fit. Here the router's choices give the sizes,
# so only the run knows them. The inbox still needs a shape: ROOM is for the worst case, in which all choose one rank.
mesh: {ep: 4}
params: {TOKENS: 8, TOP: 2, LOCAL: 2, EXPERTS: LOCAL * size(), ROOM: TOP * TOKENS * size(), D: 6}
inputs:
  x: {shape: [TOKENS * size(), D], placement: sharded(0)}
  router: {shape: [D, EXPERTS], placement: replicated}
  experts: {shape: [EXPERTS, D, D], std: 0.4, placement: sharded(0)}
steps:
  - per_rank:
      - gates, chosen: topk(softmax(x @ router), TOP)
      - chosen: reshape(chosen, [-1])                       # a token travels once for each of its TOP experts
      - order: argsort(chosen)                              # sorted by expert, the rows are sorted by rank too
      - counts: bincount(chosen // LOCAL, size())
      - inbox, received: all_to_all(embedding(order // TOP, x), counts=counts, capacity=ROOM)
      - wanted, _: all_to_all(embedding(order, chosen[:, None] % LOCAL), counts=counts, capacity=ROOM)
      # The mask stands in for a grouped matrix product.
      - answers: gelu(einsum("te,td,edf->tf", cast(wanted == arange(LOCAL), like=x), inbox, experts))
      - answers, _: all_to_all(answers, counts=received, capacity=TOP * TOKENS)
      - answers: reshape(embedding(argsort(order), answers), [TOKENS, TOP, D])
      - y: assume(einsum("tk,tkd->td", gates, answers), sharded(0))
  # The gradients take the same ways back. An expert's is complete where it is, and the router's is DDP's.
  - dx, d_experts, d_router: grad(mean(y ** 2), x, experts, router)
  - d_router: all_reduce(d_router)
reference:      # every expert sees every token, and the gates of those that were not chosen are zero
  - gates, chosen: topk(softmax(x @ router), TOP)
  - y: einsum("tk,tke,tef->tf", gates, cast(one_hot(chosen, EXPERTS), like=x), gelu(einsum("td,edf->tef", x, experts)))
  - dx, d_experts, d_router: grad(mean(y ** 2), x, experts, router)
outputs: [y, dx, d_experts, d_router]

# Try: `--set ROOM=16`, which is a rank's fair share. The router is not fair, and nothing may be dropped, so the run is
#   refused.
# Try: `spmdrun plan` with `--set TOKENS=4096 --set D=1024`. It cannot know the counts, so it gives a bound, with a
#   warning.
