# Start here: a matrix product on two ranks.
#
# In distributed training, several processes run the same program, each on its
# own part of the data. That style is called SPMD (single program, multiple
# data), and each process is called a rank. Ranks are numbered from 0.
#
# This program computes x @ w on two ranks. Every entry of the result is a sum
# of six products, and each rank computes three of them. spmdrun also runs the
# program on a single device, and prints "verified" if the results agree.
#
# The output has a row for each step. Its `placement` column says how the tensor
# is spread over the ranks, and `bytes` says how much the step sent. Add
# `--watch partial_sum` to see what each rank holds in that step.
mesh: 2   # the number of ranks
# The inputs are random. They start on rank 0, which is the placement on(0).
inputs:
  x: {shape: [4, 6]}
  w: {shape: [6, 3]}
steps:
  # Each rank gets three of the six columns of x: x is now "sharded".
  - columns: shard(x, dim=1)
  # Each rank gets a full copy of w: w is now "replicated".
  - copy: replicate(w)
  # Each rank multiplies its three columns by the matching three rows of w. The
  # two results add up to x @ w, so each is called a partial sum.
  - partial_sum: columns @ copy
  # Rank 0 receives the other rank's partial sum, and adds its own.
  - total: reduce(partial_sum)
  # Rank 0 sends the total to every rank.
  - y: broadcast(total)
outputs: [y]   # the values to compare with the single-device result

# Try: Run with `--ranks 3`. The same steps now give each rank two columns.
# Try: In the first step, change `dim=1` to `dim=0`. Each rank then computes
#   complete rows of the result. There are no partial sums to add, so the
#   `reduce` is refused: spmdrun reports an error and runs nothing.
