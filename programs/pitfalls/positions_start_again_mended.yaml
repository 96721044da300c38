# Fixed: positions include the rank's offset.
#
# The sequence is sharded by position (lesson 33), and each token needs the
# embedding of its position in the whole sequence.
#
# Each rank adds the number of tokens on the earlier ranks. The shards have
# equal sizes here, so that is rank() times the size of a shard.
expect_verdict: verified
mesh: {cp: 4}
inputs:
  x: {shape: [24, 4], placement: sharded(0)}
  table: {shape: [24, 4], placement: replicated}
steps:
  - per_rank:
      - positions: rank() * shape(x, 0) + arange(shape(x, 0))
      - h: assume(x + embedding(positions, table), sharded(0))
outputs: [h]
