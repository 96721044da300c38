# Compute first and communicate afterwards, because the results are smaller.
steps:
  - embeddings: x @ w
  # A rank's rows of the result need its own embeddings on the left, and all
  # the embeddings on the right.
  - similarity: embeddings @ transpose(all_gather(embeddings))
  # Each rank holds whole rows, so it sums them before it sends anything.
  - totals: gather(sum(similarity, dim=1), root=0)
