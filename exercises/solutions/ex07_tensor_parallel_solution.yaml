# Each rank owns a quarter of the hidden units. That is a quarter of the columns
# of w_gate and w_up, and the matching rows of w_down.
steps:
  # Both branches use one sync_grad. Their gradients for x are therefore added
  # on each rank first, and the backward pass needs only one all_reduce.
  - shared: sync_grad(x)
  - gate: gelu(shared @ shard(w_gate, dim=1))
  - hidden: gate * (shared @ shard(w_up, dim=1))
  # x and the bias are added after the sum, so that they count once.
  - y: x + all_reduce(hidden @ w_down) + bias
  - dx: grad(sum(y * dy), x)
