# GPipe: pipeline parallelism with micro-batches.
#
# Each rank holds one layer of the model, and is called a stage. The batch is
# split into MICRO micro-batches, so that a stage can start on the next
# micro-batch as soon as it has sent the previous one to the next stage. GPipe
# runs all the forward passes first, and then all the backward passes.
#
# Each stage is still idle while the pipeline fills and while it drains. The
# idle share of the time is called the bubble:
#
#   bubble = (STAGES - 1) / (MICRO + STAGES - 1)
mesh: {pp: 4}
params: {STAGES: size(), MICRO: 4, ROWS: 48, D: 16}
inputs:
  x: {shape: [MICRO, ROWS // MICRO, D], placement: on(0)}
  ws: {shape: [STAGES, D, D], std: 0.3, placement: sharded(0)}
steps:
  - loss: 0
  - repeat: MICRO
    as: m
    steps:
      - h: select(x, 0, m)
      - repeat: STAGES
        as: s
        steps:
          # Both operands of the matmul are on stage s, so only it computes.
          - h: tanh(send(h, to=s) @ select(ws, 0, s))
      - loss: loss + mean(h ** 2) / MICRO
  # Gradients of the activations go back through the stages. No weights are sent.
  - dws: grad(loss, ws)
outputs: [loss, dws]

# Try: `--html page.html`, and look at the timeline on that page. It has a box
#   for each pass of each micro-batch, and the bubble is 3/7 of the time.
# Try: `--set MICRO=12 --html page.html`. The bubble falls to 3/15. The ranks
#   send the same number of bytes as before, in more and smaller messages.
# Try: `spmdrun plan` with `--set D=8192 --set ROWS=49152`, which predicts how
#   long each rank would be idle on GPUs. Then set MICRO to 1, and to 12.
