# Scattering columns needs .contiguous().
#
# This PyTorch code is meant to give each of two ranks two columns of x:
#
#     x = torch.arange(8.0).reshape(2, 4)     # [[0, 1, 2, 3],
#                                             #  [4, 5, 6, 7]]
#     chunks = list(x.chunk(2, dim=1)) if rank == 0 else None
#     mine = torch.empty(2, 2)
#     dist.scatter(mine, chunks, src=0)
#
# The source rank, src=0, passes the list of chunks, and each rank receives one
# of them into the tensor `mine`.
#
# The code raises no error, but both ranks receive wrong numbers. These are the
# results from PyTorch 2.13.0 on two CPU processes, with gloo as the back end
# (the library that moves the data):
#
#                 rank 0              rank 1
#     wanted      [[0, 1], [4, 5]]    [[2, 3], [6, 7]]
#     received    [[0, 1], [2, 3]]    [[2, 3], [4, 5]]
#
# The matrix is stored row by row, as 0 1 2 3 4 5 6 7. x.chunk copies nothing:
# it returns views of that memory. A view of two columns skips over the other
# two, so it is not contiguous. The scatter ignores the skips, and sends four
# consecutive values from the place where each view starts. Nobody gets 6 or 7.
#
# The fix is to copy each chunk into memory of its own before the scatter. With
# these lines, the same run gives the wanted values:
#
#     if rank == 0:
#         chunks = [chunk.contiguous() for chunk in chunks]
#
# The steps below reproduce both results. Run them with `--show`, and compare
# `scrambled` with `fixed`. In the comments, a semicolon ends a row.
mesh: 2
inputs:
  x: {data: [[0, 1, 2, 3], [4, 5, 6, 7]]}
steps:
  - memory: reshape(x, [8])           # 0 1 2 3 4 5 6 7 | nothing
  # Without .contiguous(): the two views start at positions 0 and 2.
  - sent_0: reshape(memory[0:4], [2, 2])
  - sent_1: reshape(memory[2:6], [2, 2])
  # `stack` makes the list of chunks, and the scatter sends one to each rank.
  - wrong_chunks: stack([sent_0, sent_1])
  - scrambled: scatter(wrong_chunks)  # 0 1; 2 3 | 2 3; 4 5
  # With .contiguous(): each chunk's own values are copied out first.
  - copies: stack(chunk(x, 2, dim=1))
  - fixed: scatter(copies)            # 0 1; 4 5 | 2 3; 6 7
  # spmdrun's own scatter always makes that copy when it is needed.
  - columns: scatter(x, dim=1)        # 0 1; 4 5 | 2 3; 6 7
expect:
  scrambled: {data: [[[0, 1], [2, 3]], [[2, 3], [4, 5]]]}
  fixed: {data: [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]}
  columns: {equals: x, placement: sharded(1)}

# Chunks of rows, from x.chunk(2, dim=0), are contiguous already. To check a
# PyTorch script of your own for this mistake, use `spmdrun torch`.

# Try: To leave out the copy, change `scatter(copies)` to
#   `scatter(wrong_chunks)`. Every shape still fits, but the values are not the
#   expected ones, which spmdrun reports as a mismatch.
