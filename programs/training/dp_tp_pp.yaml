# Train with three kinds of parallelism.
#
# This program combines ddp.yaml, tensor_sequence.yaml and pipeline.yaml on 8
# ranks (lesson 38). Each scheme has its own axis of the mesh, and every
# communication step names its axis with `axis=`. A tensor is replicated along
# any axis that its placement does not mention.
#
# In the output, compare the bytes that are sent along each axis.
import: [transformer.yaml]
mesh: {dp: 2, tp: 2, pp: 2}
# STEPS is the number of training steps, B the batch size, S the sequence length
# and V the vocabulary size. The model has L layers of width D, with H heads of
# width K and an MLP of width F. A batch has M micro-batches.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12, M: 2}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: replicated}
  embed: {shape: [V, D], placement: {pp: on(0)}}
  position: {shape: [S, D], placement: {tp: sharded(0), pp: on(0)}}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25, placement: {tp: sharded(3), pp: sharded(0)}}
  wo: {shape: [L, H, K, D], std: 0.25, placement: {tp: sharded(1), pp: sharded(0)}}
  w1: {shape: [L, D, F], std: 0.25, placement: {tp: sharded(2), pp: sharded(0)}}
  w2: {shape: [L, F, D], std: 0.25, placement: {tp: sharded(1), pp: sharded(0)}}
  head: {shape: [D, V], std: 0.25, placement: {pp: on(L - 1)}}
functions:
  parallel_layer(x, w):
    - x: x + reduce_scatter(self_attention(all_gather(layer_norm(x), axis=tp), w), dim=1, axis=tp)
    - return: x + reduce_scatter(mlp(all_gather(layer_norm(x), axis=tp), w), dim=1, axis=tp)
steps:
  - w, m, v: transformer(embed, position, wqkv, wo, w1, w2, head), 0, 0
  - repeat: STEPS
    as: step
    steps:
      # Each tp rank applies `embed` and `head` to its own positions, so their
      # gradients have to be summed over tp.
      - embed, head, loss: sync_grad(w.embed, axis=tp), sync_grad(w.head, axis=tp), 0
      - repeat: M
        as: micro
        steps:
          - ids: shard(tokens[step][micro * (B // M):(micro + 1) * (B // M)], dim=0, axis=dp)
          - x: embedding(ids, embed) + w.position
          - repeat: L
            as: l
            steps:
              - x: parallel_layer(send(x, to=l, axis=pp), weights_of_layer(w, l))
          - loss: loss + loss_of(x, head, ids) / M
      # The gradients are synchronized once, after all the micro-batches.
      - grads: all_reduce(grad(loss, w), axis=dp)
      - w, m, v: map(adam, w, grads, m, v, step=step + 1, lr=0.02)
  # The loss is summed only to report it. The gradients did not need that.
  - loss, weights: all_reduce(loss, axis=[dp, tp]), leaves(w)
outputs: [loss, weights]
