# scatter splits a tensor; gather rejoins it.
#
# A collective is a communication call that all ranks make together. The
# collective `scatter` splits a tensor that is on one rank into consecutive
# slices, called shards, and sends shard r to rank r. `gather` does the
# opposite: it collects the shards on one rank, which is called the root. In
# PyTorch they are dist.scatter and dist.gather, where dist is
# torch.distributed.
#
# Run the lessons with `--show`, which prints each rank's part of every output.
# The comments beside the steps show the same values, with a bar between ranks.
#
# In the output, the placement sharded(0) means "split along dimension 0". Each
# collective sends 16 bytes, which is four 4-byte floats, because the two values
# of rank 0 stay where they are.
mesh: 3
inputs:
  x: {data: [1, 2, 3, 4, 5, 6]}   # An input starts on rank 0.
steps:
  - shards: scatter(x)            # 1 2 | 3 4 | 5 6
  # Each rank computes on its own shard, and nothing is sent.
  - squares: shards * shards      # 1 4 | 9 16 | 25 36
  - back: gather(squares)         # 1 4 9 16 25 36 | nothing | nothing
outputs: [shards, squares]
# `expect` lists more outputs, with the values that they must have.
expect:
  back: {data: [1, 4, 9, 16, 25, 36]}

# Scattering the columns of a matrix needs extra care in PyTorch, which can
# deliver the wrong numbers without an error. Lesson 8 shows why.

# Try: In the last step, change `gather(squares)` to `gather(squares, root=2)`,
#   and run with `--show`. Now rank 2 holds `back`.
