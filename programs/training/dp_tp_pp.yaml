# Data, tensor (with sequence) and pipeline parallel at once, on 8 ranks. Placements are decided axis by axis, so this
# is ddp.yaml, tensor_sequence.yaml and pipeline.yaml laid over each other, with `axis=` on every communication step.
# An axis that a placement leaves out is replicated.
import: [transformer.yaml]
mesh: {dp: 2, tp: 2, pp: 2}
# Steps, batch, sequence, vocabulary, layers, width, heads, a head's width, the MLP's width, micro-batches.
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
      # Each tp rank uses these two on its own positions, so their gradients need a sum over tp.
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
      - grads: all_reduce(grad(loss, w), axis=dp)    # once a step, not once a micro-batch
      - w, m, v: map(adam, w, grads, m, v, step=step + 1, lr=0.02)
  - loss, weights: all_reduce(loss, axis=[dp, tp]), leaves(w)    # the sum is only to report it: the gradients did not need it
outputs: [loss, weights]
