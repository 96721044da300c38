# A ring all_reduce, written by hand.
#
# This lesson builds an all_reduce from point-to-point messages. The N ranks
# form a ring. In `shift`, every rank sends a tensor to the next rank and
# receives one from the previous rank, which in PyTorch is a call of
# dist.batch_isend_irecv.
#
# Each rank splits its tensor into N chunks. In the first N - 1 hops, each chunk
# travels around the ring and collects every rank's contribution. That is a
# reduce_scatter. In the next N - 1 hops, the finished chunks travel around
# again, so that every rank gets a copy. That is an all_gather.
#
# Each rank thus sends 2 * (N - 1) chunks, which is less than twice its tensor
# however large N is. In the output, see that each of the two phases sends half
# of the bytes.
mesh: 4
params: {LENGTH: 24}
inputs:
  g: {shape: [LENGTH], placement: partial}
functions:
  # This returns chunk i, wrapping around at the ends.
  chunk_at(chunks, i):
    - return: select(chunks, 0, i % size())
  # This returns N rows, with `values` in row i and zeros in the others.
  in_row(values, i):
    - is_row: arange(size()) == i % size()
    - return: unsqueeze(is_row, 1) * values
steps:
  - per_rank:
      - chunks: reshape(g, [size(), -1])
      # Phase 1: each rank adds its own contribution to the chunk that it
      # receives. Rank r ends with the total of chunk r.
      - message: chunk_at(chunks, rank() - 1)
      - repeat: size() - 1
        as: hop
        steps:
          - own: chunk_at(chunks, rank() - hop - 2)
          - message: shift(message) + own
      # Phase 2: each rank stores the finished chunk that it receives.
      - result: in_row(message, rank())
      - repeat: size() - 1
        as: hop
        steps:
          - message: shift(message)
          - index: rank() - hop - 1
          - result: result + in_row(message, index)
      - total: assume(reshape(result, [-1]), replicated)
outputs: [total]
# The budget is the number of bytes that all_reduce(g) would send.
budget: {bytes: 2 * (size() - 1) * LENGTH * 4}

# Try: In phase 1, change `rank() - hop - 2` to `rank() - hop - 1`. Each rank
#   then adds the wrong chunk, and the result is a mismatch.
