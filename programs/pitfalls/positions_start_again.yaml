# Every rank counts positions from 0.
#
# The sequence is sharded by position (lesson 33), and each token needs the
# embedding of its position in the whole sequence.
#
# Every rank numbers its tokens from 0, which is right only on rank 0. Rotary
# embeddings and causal masks can go wrong in the same way. spmdrun reports a
# mismatch, and points to the step that makes the positions.
expect_verdict: mismatch
mesh: {cp: 4}
inputs:
  x: {shape: [24, 4], placement: sharded(0)}
  table: {shape: [24, 4], placement: replicated}
steps:
  - per_rank:
      - positions: arange(shape(x, 0))
      - h: assume(x + embedding(positions, table), sharded(0))
outputs: [h]
