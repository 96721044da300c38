# ZeRO-1: data parallel, but each rank keeps Adam's state for its own block of each weight only. It updates that
# block. The all_reduce of ddp.yaml is split into its two halves, with the update between them: the traffic is the
# same, and `m` and `v` take 1/N of the memory.
import: [transformer.yaml]
mesh: {dp: 4}
# Steps, batch, sequence, vocabulary, layers, width, heads, a head's width, the MLP's width.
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
      - grads: reduce_scatter(grad(loss, w), dim=-1)    # each rank gets the summed gradient of its own block
      # The weights are replicated, so this `shard` only cuts: it sends nothing.
      - blocks, m, v: map(adam, shard(w, dim=-1), grads, m, v, step=step + 1, lr=0.02)
      - w: all_gather(blocks)
  - loss, weights: all_reduce(loss), leaves(w)    # the sum is only to report it: the gradients did not need it
outputs: [loss, weights]
