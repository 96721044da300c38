# Train a transformer in a pipeline.
#
# Each rank is one stage of the pipeline (lesson 31), and stage l holds layer l.
# The first stage also holds the embeddings, and the last stage holds the output
# layer. Activations are sent forward, and their gradients are sent back. In the
# output, see that no weights are ever sent.
#
# A rank waits only for data that it needs, so stage 0 starts the next
# micro-batch while stage 1 works on the current one. The single `grad` after
# all the forward passes makes this the GPipe schedule.
import: [transformer.yaml]
mesh: {pp: 2}
# STEPS is the number of training steps, B the batch size, S the sequence length
# and V the vocabulary size. The model has L layers of width D, with H heads of
# width K and an MLP of width F. A batch has M micro-batches.
params: {STEPS: 50, B: 8, S: 4, V: 6, L: 2, D: 8, H: 2, K: 4, F: 12, M: 2}
inputs:
  tokens: {shape: [STEPS, B, S], init: randint, high: V, placement: replicated}
  embed: {shape: [V, D], placement: on(0)}
  position: {shape: [S, D], placement: on(0)}
  wqkv: {shape: [L, 3, D, H, K], std: 0.25, placement: sharded(0)}
  wo: {shape: [L, H, K, D], std: 0.25, placement: sharded(0)}
  w1: {shape: [L, D, F], std: 0.25, placement: sharded(0)}
  w2: {shape: [L, F, D], std: 0.25, placement: sharded(0)}
  head: {shape: [D, V], std: 0.25, placement: on(L - 1)}
steps:
  - w, m, v: transformer(embed, position, wqkv, wo, w1, w2, head), 0, 0
  - repeat: STEPS
    as: step
    steps:
      - loss: 0
      - repeat: M
        as: micro
        steps:
          - ids: tokens[step][micro * (B // M):(micro + 1) * (B // M)]
          - x: embedding(ids, w.embed) + w.position
          - repeat: L
            as: l
            steps:
              # The weights of layer l are on stage l, so only that stage
              # computes.
              - x: layer(send(x, to=l), weights_of_layer(w, l))
          # The micro-batches have equal sizes, so the mean of their losses is
          # the loss of the whole batch.
          - loss: loss + loss_of(x, w.head, ids) / M
      - w, m, v: map(adam, w, grad(loss, w), m, v, step=step + 1, lr=0.02)
  - weights: leaves(w)
outputs: [loss, weights]
