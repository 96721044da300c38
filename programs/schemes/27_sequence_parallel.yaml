# Sequence parallelism shards the activations.
#
# With the tensor parallelism of lesson 26, the work outside the MLP is
# repeated: every rank computes the same layer norm, and stores the same
# activations. Sequence parallelism (SequenceParallel in PyTorch) shards that
# part by sequence position instead.
#
# The all_reduce is split into its two halves, as in lesson 5. A reduce_scatter
# ends the MLP, an all_gather starts the next one, and in between each rank
# holds only its own positions. The forward pass sends as many bytes as before.
# In the output, see that x, `normed` and y are all sharded(0).
mesh: {tp: 2}
inputs:
  x: {shape: [6, 8], placement: sharded(0)}   # 6 positions of width 8
  gain: {shape: [8], placement: replicated}   # the layer norm's weight
  w1: {shape: [8, 16], std: 0.3, placement: sharded(1)}
  w2: {shape: [16, 8], std: 0.3, placement: sharded(0)}
steps:
  # Each rank applies `gain` to different positions, so its gradient has to be
  # summed over the ranks.
  - normed: layer_norm(x) * sync_grad(gain)
  # In the backward pass, this all_gather becomes a reduce_scatter.
  - hidden: gelu(all_gather(normed) @ w1)
  # In the backward pass, this reduce_scatter becomes an all_gather.
  - y: x + reduce_scatter(hidden @ w2, dim=0)
  - loss: mean(y ** 2)
  - dx, dgain, dw1, dw2: grad(loss, x, gain, w1, w2)
outputs: [y, dx, dgain, dw1, dw2]

# Try: In the reduce_scatter, change `dim=0` to `dim=1`. The program is refused,
#   because x is sharded by position and cannot be added to a tensor that is
#   sharded by width.
