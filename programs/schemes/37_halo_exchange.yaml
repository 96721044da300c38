# A halo exchange sends only a shard's edges.
#
# Some computations update each element from its nearest neighbours.
# Convolutions and sliding-window attention are examples. When the data is
# sharded, a rank needs only the few elements just beyond each edge of its
# shard. Those elements are called the halo.
#
# This program simulates heat spreading along a rod whose ends are held at 0. In
# each time step, a rank gets one cell from each of its two neighbours with
# `shift` (dist.batch_isend_irecv in PyTorch). In the output, see how few bytes
# the two shifts send.
mesh: 4
params: {CELLS: 24, STEPS: 10}
inputs:
  heat: {shape: [CELLS], init: uniform, placement: sharded(0)}
steps:
  - per_rank:
      - repeat: STEPS
        steps:
          - first, last: heat[:1], heat[-1:]
          # With wrap=false the ranks form a line and not a ring. A rank that
          # has no neighbour on one side receives a zero.
          - from_left: shift(last, by=1, wrap=false)
          - from_right: shift(first, by=-1, wrap=false)
          - padded: concat([from_left, heat, from_right])
          - left, right: padded[:-2], padded[2:]
          - heat: heat + 0.25 * (left - 2 * heat + right)
      - heat: assume(heat, sharded(0))
outputs: [heat]

# Try: Run with `--set CELLS=2400`. Each rank has 100 times as many cells, but
#   its shard still has two edges, so the traffic stays the same.
# Try: In the second shift, change `by=-1` to `by=1`. Each rank then receives a
#   cell from the wrong neighbour, and the result is a mismatch.
