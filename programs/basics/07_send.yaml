# send moves a tensor from one rank to another.
#
# `send` is point-to-point communication: it involves only two ranks. In PyTorch
# one rank calls dist.send and the other calls dist.recv. Here a single step
# stands for both calls, so neither can be forgotten.
#
# The placement on(i) means that only rank i holds the tensor, and so only rank
# i computes with it. In the output, see the placement change from on(0) to
# on(2). A model whose layers are on different ranks passes its activations on
# in this way (lesson 31).
mesh: 3
# `params` gives names to numbers. size() is the number of ranks, like
# dist.get_world_size().
params: {LAST: size() - 1}
inputs:
  x: {data: [1, 2], placement: on(0)}
  w: {data: [10, 100], placement: on(LAST)}
steps:
  - early: x + 1                  # 2 3 | nothing | nothing
  - moved: send(early, to=LAST)   # nothing | nothing | 2 3
  - late: moved * w               # nothing | nothing | 20 300
outputs: [early, moved]
expect:
  late: {data: [20, 300]}

# Try: In the send, change `to=LAST` to `to=1`. The multiplication is refused,
#   because `moved` is then on rank 1 and w is on rank 2.
