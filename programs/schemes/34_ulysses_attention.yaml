# Ulysses attention reshards by head.
#
# DeepSpeed-Ulysses is another way to compute attention when the sequence is
# sharded by position. Attention needs all the positions, but each head is
# independent of the others. The rest of a transformer layer needs all the
# heads, but each position is independent of the others.
#
# So an all_to_all (lesson 6) changes the sharding from positions to heads, each
# rank computes ordinary attention for its own heads, and a second all_to_all
# changes the sharding back. In the output, follow the placement from sharded(1)
# to sharded(0) and back.
mesh: {sp: 4}   # one axis, named sp for "sequence parallel"
params: {HEADS: 8, S: 24, D: 4}   # S positions, and heads of width D
inputs:
  q: {shape: [HEADS, S, D], placement: sharded(1)}
  k: {shape: [HEADS, S, D], placement: sharded(1)}
  v: {shape: [HEADS, S, D], placement: sharded(1)}
steps:
  # After this step, each rank has all the positions of some heads.
  - q, k, v: all_to_all(q, k, v, dim=0)
  - scores: q @ transpose(k) / sqrt(D)
  - attended: softmax(scores) @ v
  # After this step, each rank has some positions of all the heads again.
  - out: all_to_all(attended, dim=1)
outputs: [out]

# Try: Run with `--ranks 8`. The total traffic grows only a little, so each rank
#   sends less than before. In ring attention, each rank would send more.
# Try: Run with `--set HEADS=2 --watch attended`. Two of the four ranks get no
#   head and have nothing to do. This scheme cannot use more ranks than there
#   are heads.
