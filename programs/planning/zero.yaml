description: >
  Plan the memory of DDP and of ZeRO.
  This is one step of mixed-precision Adam under DDP (stage 0) or ZeRO's stages
  1 to 3. Each of the L * D * D parameters takes 2 bytes for its weight, 2 for
  its gradient and 12 for the optimizer's state. Stage 1 shards the state, stage
  2 also shards the gradients, and stage 3 also shards the weights. For 7.5
  billion parameters, run
  spmdrun plan zero.yaml --ranks 64 --set L=447 --set D=4096 --set stage=2
mesh: {dp: 4}
dtype: bf16
# The model has L layers of width D, and a batch has M micro-batches.
params: {stage: 1, L: 2, D: 8, M: 3}
inputs:
  x: {shape: [M, size(), D], placement: sharded(1)}
  weights: {count: L, shape: [D, D], std: D ** -0.5, placement: sharded(0) if stage >= 3 else replicated}
functions:
  layer(h, w):
    - return: tanh(h @ (all_gather(w) if stage >= 3 else w))
  adam_state(w):
    - master: cast(shard(w) if stage == 1 or stage == 2 else w, f32)
    - return: master, zeros_like(master), zeros_like(master)
  update(w, g, master, m, v):
    - g: all_reduce(g) if stage == 0 else reduce_scatter(g) if stage == 1 else g
    - master, m, v: adam(master, cast(g, f32), m, v, step=1, lr=0.001, eps=0.1)
    - w: cast(master, like=w)
    - return: all_gather(w) if stage == 1 or stage == 2 else w, record(master=master, m=m, v=v)
steps:
  - master, m, v: map(adam_state, weights)
  # The backward pass handles one layer at a time, so that each layer's gradient
  # is added to its total before the next gradient is computed.
  - totals: "[0] * L"
  - repeat: M
    as: micro
    steps:
      - hs: "[x[micro]]"
      - repeat: L
        as: l
        steps:
          - hs: hs + [detach(layer(hs[l], weights[l]))]
      - dh, sums: grad(mean(hs[L] ** 2) / M, hs[L]), []
      - repeat: L
        as: back
        steps:
          - l: L - 1 - back
          - dh, dw: grad(sum(layer(hs[l], weights[l]) * detach(dh)), hs[l], weights[l])
          # Stage 3 needs no reduce_scatter here, because the backward pass of
          # its all_gather has already done one.
          - sums: "[totals[l] + (reduce_scatter(dw) if stage == 2 else dw)] + sums"
      - totals: sums
  - new_weights, state: map(update, weights, totals, master, m, v)
  - new_state: leaves(state)
outputs: [new_weights, new_state]
