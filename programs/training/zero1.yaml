# Train a transformer with ZeRO stage 1.
#
# This is data parallel training in which each rank updates only its own shard
# of each weight, and keeps Adam's state (m and v) only for that shard
# (lesson 29). The all_reduce of ddp.yaml is split into a reduce_scatter and an
# all_gather, with the update between them.
#
# Compare the output with that of ddp.yaml. The traffic is about the same, but
# the peak memory is lower, because each of N ranks stores 1/N of m and v.
import: [transformer.yaml]
mesh: {dp: 4}
# STEPS is the number of training steps, B the batch size, S the sequence length
# and V the vocabulary size. The model has L layers of width D, with H heads of
# width K and an MLP of width F.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: sharded(1)}
  embed: {shape: [V, D], placement: replicated}
  position: {shape: [S, D], placement: replicated}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25, placement: replicated}
  wo: {shape: [L, H, K, D], std: 0.25, placement: replicated}
  w1: {shape: [L, D, F], std: 0.25, placement: replicated}
  w2: {shape: [L, F, D], std: 0.25, placement: replicated}
  head: {shape: [D, V], std: 0.25, placement: replicated}
steps:
  - w, m, v: transformer(embed, position, wqkv, wo, w1, w2, head), 0, 0
  - repeat: STEPS
    as: step
    steps:
      - loss: model_loss(tokens[step], w)
      # Each rank receives the summed gradient for its own shard.
      - grads: reduce_scatter(grad(loss, w), dim=-1)
      # The weights are replicated, so this `shard` takes a slice and sends
      # nothing.
      - blocks, m, v: map(adam, shard(w, dim=-1), grads, m, v, step=step + 1, lr=0.02)
      - w: all_gather(blocks)
  # The loss is summed only to report it. The gradients did not need that.
  - loss, weights: all_reduce(loss), leaves(w)
outputs: [loss, weights]
