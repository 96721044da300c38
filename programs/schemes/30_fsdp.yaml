# FSDP shards the weights as well.
#
# Fully sharded data parallel (FSDP, also called ZeRO stage 3) goes one step
# beyond lesson 29. Each rank stores only a shard of each weight. The ranks
# gather a weight just before they use it, and free it afterwards. In PyTorch
# this is fully_shard, with reshard_after_forward=True.
#
# The backward pass needs each weight again. `recompute` (lesson 24) gathers it
# a second time, so that the whole weights are never all in memory at once.
#
# No step here synchronizes the gradients, because the backward pass of an
# all_gather is already a reduce_scatter (lesson 15). In the output, find three
# collectives for each layer: two all_gathers and one reduce_scatter.
mesh: {dp: 4}
params: {L: 8, D: 64}   # L layers of width D
inputs:
  x: {shape: [2 * size(), D], placement: sharded(0)}
  # `count` makes a list of L tensors.
  ws: {shape: [D, D], count: L, std: 0.125, placement: sharded(0)}
steps:
  - h: x
  - repeat: L
    as: l
    steps:
      - w: recompute(all_gather(ws[l]))
      - h: tanh(h @ w)
  - dx, dws: grad(mean(h ** 2), x, ws)
outputs: [dx, dws]
# The budget allows a rank its own shards, plus five whole weights.
budget: {memory: (L / size() + 5) * D * D * 4}

# Try: To keep the gathered weights, change `recompute(all_gather(ws[l]))` to
#   `all_gather(ws[l])`. The traffic falls by a third, but the memory exceeds
#   the budget, which is a mismatch.
