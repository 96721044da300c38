# Only a maximum and two sums involve all the classes. Each of them is one
# number for each row.
steps:
  # Subtracting a row's maximum does not change its softmax.
  - shifted: logits - all_reduce(max(logits, dim=1, keepdim=true), op=max)
  - total: all_reduce(sum(exp(shifted), dim=1, keepdim=true))
  - probabilities: exp(shifted) / total
  - log_probabilities: shifted - log(total)
  - entropy: -all_reduce(sum(probabilities * log_probabilities, dim=1))
