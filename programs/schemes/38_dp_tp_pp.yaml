# Data, tensor and pipeline parallel together.
#
# Large models combine data parallelism (lesson 17), tensor parallelism
# (lesson 26) and pipeline parallelism (lesson 31). This is often called 3-D
# parallelism. The mesh has one axis for each scheme, and each scheme
# communicates only along its own axis. In PyTorch, each axis of the DeviceMesh
# provides a process group, which you pass as `group`.
#
# In the output, compare how often each axis is used. The tp ranks communicate
# in every layer, so they should be in one machine, where the links are fastest.
# The pp ranks communicate between stages, and the dp ranks only once in a
# training step. programs/training/dp_tp_pp.yaml trains a transformer in this
# way.
mesh: {dp: 2, tp: 2, pp: 2}
params: {STAGES: size(pp), MICRO: 2, D: 8, F: 16}
# A tensor is replicated along any axis that its placement does not mention.
inputs:
  x: {shape: [MICRO, 8, D], placement: {dp: sharded(1), pp: on(0)}}
  w1:
    shape: [STAGES, D, F]
    std: 0.3
    placement: {tp: sharded(2), pp: sharded(0)}
  w2:
    shape: [STAGES, F, D]
    std: 0.3
    placement: {tp: sharded(1), pp: sharded(0)}
steps:
  - loss: 0
  - repeat: MICRO
    as: m
    steps:
      - h: x[m]
      - repeat: STAGES
        as: s
        steps:
          # Pipeline parallel: the activations move to stage s.
          - h: send(h, to=s, axis=pp)
          # Tensor parallel: this is the MLP of lesson 26.
          - h_in: sync_grad(h, axis=tp)
          - hidden: gelu(h_in @ w1[s])
          - h: h + all_reduce(hidden @ w2[s], axis=tp)
      - loss: loss + mean(h ** 2) / MICRO
  - dw1, dw2: grad(loss, w1, w2)
  # Data parallel: the gradients are synchronized once.
  - dw1, dw2: all_reduce(dw1, dw2, axis=dp)
  - w1: w1 - 0.1 * dw1
  - w2: w2 - 0.1 * dw2
outputs: [w1, w2]

# Try: Run with `--mesh dp=1,tp=4,pp=2`, and see which steps send the bytes now.
# Try: To forget the group, change `dw2, axis=dp)` to `dw2)`. In PyTorch that
#   would add up the gradients of different shards over all eight ranks. Here it
#   is refused.
