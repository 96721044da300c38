# per_rank code is like a PyTorch script.
#
# So far, each name has stood for a whole tensor, and spmdrun has tracked its
# placement. Inside a `per_rank` block, a name stands for the rank's local
# tensor: the part that this rank holds. That is how a torch.distributed script
# works. For example, `shape` gives the local size and `mean` the local mean.
#
# spmdrun does not apply its placement rules inside the block, so it cannot
# refuse a wrong step there. It finds the mistake after the run, when a result
# differs from the single-device result. That verdict is "mismatch".
#
# In the output, look for the placement "varying". It means that each rank has
# its own value, and nothing is known about how those values are related.
mesh: 3
inputs:
  x: {data: [1, 2, 3, 4, 10], placement: sharded(0)}   # 1 2 | 3 4 | 10
steps:
  - per_rank:
      - own_total: sum(x)              # 3 | 7 | 10
      - own_count: shape(x, 0)         # 2 | 2 | 1
      - total: all_reduce(own_total)   # 20 on every rank
      - count: all_reduce(own_count)   # 5 on every rank
      - average: total / count         # 4 on every rank
      # `assume` states the placement of a varying tensor, like
      # DTensor.from_local. It sends nothing, and the run checks the claim.
      - centred: assume(x - average, sharded(0))   # -3 -2 | -1 0 | 6
outputs: [average, centred]

# Try: To average the ranks' own means, change `total / count` to
#   `all_reduce(mean(x), op=avg)`, where op=avg is ReduceOp.AVG. The shards are
#   uneven, so the result is a mismatch, and the error points to this step.
