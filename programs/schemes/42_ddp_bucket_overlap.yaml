# DDP overlaps all_reduce with backward work.
#
# The backward pass computes the last layer's gradient first. DDP does not wait
# for the rest. It collects finished gradients in a group called a bucket, and
# starts an all_reduce as soon as a bucket is full, while the backward pass
# continues with the earlier layers. Only the last bucket has no computation
# left to overlap with. In PyTorch, bucket_cap_mb sets the size of a bucket.
#
# With async=true (async_op=True in PyTorch), a collective returns a handle at
# once, and `wait` later returns the result. In the output, see that eight
# layers in buckets of two need four all_reduces.
mesh: {dp: 4}
params: {L: 8, BUCKET: 2, ROWS: 4, D: 16}   # L layers, BUCKET in each bucket
inputs:
  x: {shape: [ROWS * size(), D], placement: sharded(0)}
  ws: {count: L, shape: [D, D], std: 0.3, placement: replicated}
steps:
  - per_rank:
      # The forward pass stores the input of layer l as hs[l].
      - hs: [x]
      - repeat: L
        as: l
        steps:
          - hs: hs + [tanh(hs[l] @ ws[l])]
      - dh: grad(mean(hs[L] ** 2), hs[L])
      - bucket, pending: "[], []"
      # The backward pass is written one layer at a time, from the last.
      - repeat: L
        as: i
        steps:
          - l: L - 1 - i
          # Differentiating this sum is PyTorch's hs[l + 1].backward(dh).
          - weighted: sum(hs[l + 1] * detach(dh))
          - dh, dw: grad(weighted, hs[l], ws[l])
          # DDP's hook adds the gradient to a bucket, and sends a full bucket.
          - bucket: "[dw] + bucket"
          - if: len(bucket) == BUCKET or l == 0
            steps:
              - handle: all_reduce(bucket, op=avg, async=true)
              - pending: "[handle] + pending"
              - bucket: []
      # The optimizer needs all the gradients. `leaves` flattens the list of
      # buckets into one list.
      - dws: leaves(wait(pending))
reference:
  - repeat: L
    as: l
    steps:
      - x: tanh(x @ ws[l])
  - dws: grad(mean(x ** 2), ws)
outputs: [dws]

# Try: Run `spmdrun plan` with `--set D=4096 --set ROWS=2048 --set BUCKET=8`.
#   The only bucket starts when the backward pass is over, so a rank waits for
#   the whole all_reduce. With a BUCKET of 2, it waits less than half as long.
# Try: To forget the wait, change `wait(pending)` to `pending`. The program is
#   refused, because a handle is not yet a gradient.
