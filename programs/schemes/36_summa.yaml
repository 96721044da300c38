# SUMMA multiplies matrices on a 2-D mesh.
#
# SUMMA (the Scalable Universal Matrix Multiplication Algorithm) computes c = a
# @ b on an N x N mesh (lesson 12). All three matrices are split into N x N
# tiles, one for each rank, so no rank holds a whole row or column.
#
# Tile (r, s) of c is the sum over i of a(r, i) @ b(i, s). In round i, the ranks
# in mesh column i broadcast their tiles of `a` along their rows, and the ranks
# in mesh row i broadcast their tiles of `b` along their columns. Each rank
# multiplies the two tiles that it receives, and adds the result to its tile of
# c. In PyTorch, each of these is a dist.broadcast with a `group`.
#
# In the output, see that each broadcast makes its tile replicated along one
# axis, while it stays sharded along the other.
mesh: {row: 2, col: 2}
params: {N: size(row), WIDTH: 12, TILE: WIDTH // N}
inputs:
  a: {shape: [WIDTH, WIDTH], placement: {row: sharded(0), col: sharded(1)}}
  b: {shape: [WIDTH, WIDTH], placement: {row: sharded(0), col: sharded(1)}}
steps:
  - c: 0
  - repeat: N
    as: i
    steps:
      # narrow(x, dim, start, length) takes a slice, like torch.narrow.
      - a_tile: narrow(a, 1, i * TILE, TILE)
      - b_tile: narrow(b, 0, i * TILE, TILE)
      - a_copy: broadcast(a_tile, axis=col)
      - b_copy: broadcast(b_tile, axis=row)
      - c: c + a_copy @ b_copy
expect:
  c: {equals: a @ b, placement: {row: sharded(0), col: sharded(1)}}

# Try: Run with `--mesh row=4,col=4`. Four times as many ranks send three times
#   as many bytes in total, so each rank sends less, and also stores less.
