# Compare every sample with every other.
#
# Start: each of three ranks holds two rows of the batch `x`, and a copy of the
# weight `w`. A row is one sample.
#
# Goal: `x @ w` gives each sample a short embedding. Compute two results.
#   `similarity` has the dot product of each embedding with every embedding. It
#       must end as sharded(0), so each rank holds the rows of its own samples.
#   `totals` has the sum of each row of `similarity`. It must end as on(0), so
#       only rank 0 holds it.
#
# Allowed: gather, all_gather and scatter (also called shard).
#
# Budget: `bytes` limits the total traffic. It is enough to send embeddings and
# totals, but not the rows of `x` or of `similarity`, which are longer.
# `rank_flops` limits the arithmetic that any one rank does in matrix products
# to a little over a third of the whole.
#
# Lessons 1 and 3 help.
mesh: 3
params: {ROWS: 6, IN: 5, EMBED: 2}
inputs:
  x: {shape: [ROWS, IN], init: randint, high: 4, dtype: f32,
      placement: sharded(0)}
  w: {shape: [IN, EMBED], init: randint, low: 1, high: 4, dtype: f32,
      placement: replicated}
reference:                    # what a single device computes
  - embeddings: x @ w
  - similarity: embeddings @ transpose(embeddings)
  - totals: sum(similarity, dim=1)
outputs: [similarity, totals]
expect:
  similarity: {placement: sharded(0)}
  totals: {placement: on(0)}
allow: [gather, all_gather, scatter]
budget:                       # an f32 number takes 4 bytes
  bytes: 4 * (size() - 1) * (ROWS * EMBED + ROWS / size())
  rank_flops: 2 * ROWS * EMBED * ((IN + ROWS) / size() + 1)
