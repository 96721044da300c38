# Fixed: the gather covers all the ranks.
#
# This job has two nodes (machines) with two GPUs each. It gathers z with
# dist.all_gather, to compute the variance of the whole batch.
#
# Without `axis`, the gather runs over both axes of the mesh (lesson 12).
expect_verdict: verified
mesh: {node: 2, gpu: 2}
inputs:
  z: {shape: [16, 3], placement: sharded(0)}
steps:
  - per_rank:
      - spread: var(all_gather(z), dim=0)
outputs: [spread]
