# reduce_scatter adds the partial sums, and gives each rank only its own rows.
steps:
  - partial_sum: x @ w
  - my_rows: reduce_scatter(partial_sum, dim=0)
  # The bias and relu come after the sum. Before it, the bias would be counted
  # once for each rank, and relu(a) + relu(b) is not relu(a + b).
  - y: relu(my_rows + bias)
