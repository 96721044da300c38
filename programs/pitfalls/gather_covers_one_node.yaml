# A gather covers only one machine.
#
# This job has two nodes (machines) with two GPUs each. It gathers z with
# dist.all_gather, to compute the variance of the whole batch.
#
# The gather runs only among the GPUs of each node. This happens when each node
# is launched as a separate job. Nothing crashes, and a test on one node passes,
# but each node sees only half of the batch. spmdrun reports a mismatch.
expect_verdict: mismatch
mesh: {node: 2, gpu: 2}
inputs:
  z: {shape: [16, 3], placement: sharded(0)}
steps:
  - per_rank:
      - spread: var(all_gather(z, axis=gpu), dim=0)
outputs: [spread]
