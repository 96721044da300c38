# Nine exchanges are in flight across a barrier and a loop, and end in another order than they began.
mesh: {a: 2, b: 2}
inputs:
  gs: {count: 8, shape: [300], placement: partial}
  x: {shape: [300], placement: replicated}
steps:
  - per_rank:
      - sums: map(all_reduce, gs, async=true)
      - sending: send(x * rank(), dst=(rank() + 1) % size(), async=true)
      - _: barrier(axis=a)
      - y: x
      - repeat: 20
        steps:
          - y: all_reduce(tanh(y), op=avg, axis=b)
      - y: y + all_reduce(recv(like=x, src=(rank() - 1) % size())) - x * (size() * (size() - 1) // 2)
      - totals: wait(sums[::-1])
      - _: wait(sending)
outputs: [y, totals]
