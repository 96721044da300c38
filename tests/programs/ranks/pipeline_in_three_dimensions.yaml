# 1F1B inside data and tensor parallelism, in a training loop that stays a loop.
mesh: {dp: 2, pp: 3, tp: 2}
params: {M: 4, D: 4 * size(tp), R: 2 * size(dp), STEPS: 6}
inputs:
  x: {shape: [M, R, D], placement: {dp: sharded(1)}}
  a: {shape: [size(pp), D, D], std: 0.4, placement: {pp: sharded(0), tp: sharded(2)}}
  b: {shape: [size(pp), D, D], std: 0.4, placement: {pp: sharded(0), tp: sharded(1)}}
functions:
  block(h, a, b):
    - return: all_reduce(gelu(h @ a[0]) @ b[0], axis=tp, grad=local)
  fwd(batch, a, b, held, sends):
    - h: batch if rank(pp) == 0 else recv(like=batch, src=rank(pp) - 1, axis=pp)
    - out: block(h, a, b)
    - if: rank(pp) < size(pp) - 1
      steps:
        - sends: sends + [send(out, dst=rank(pp) + 1, axis=pp, async=true)]
    - return: held + [[h, out]], sends
  bwd(a, b, held, sends, g):
    - h, out: held[0]
    - if: rank(pp) == size(pp) - 1
      steps: [l: mean(out ** 2) / M]
      else:
        - l: sum(out * recv(like=out, src=rank(pp) + 1, axis=pp))
    - dh, da, db: grad(l, h, a, b)
    - if: rank(pp) > 0
      steps:
        - sends: sends + [send(all_reduce(dh, axis=tp), dst=rank(pp) - 1, axis=pp, async=true)]
    - return: held[1:], sends, map("+", [da, db], g)
steps:
  - per_rank:
      - repeat: STEPS
        steps:
          - held, sends, g, warm: "[], [], 0, minimum(M, size(pp) - 1 - rank(pp))"
          - repeat: M + warm
            as: k
            steps:
              - if: k < M
                steps:
                  - held, sends: fwd(x[k], a, b, held, sends)
              - if: k >= warm
                steps:
                  - held, sends, g: bwd(a, b, held, sends, g)
          - _: wait(sends)
          - da, db: all_reduce(g, op=avg, axis=dp)
          - a, b: a - 0.1 * da, b - 0.1 * db
      - a: assume(a, dp=replicated, pp=sharded(0), tp=sharded(2))
      - b: assume(b, dp=replicated, pp=sharded(0), tp=sharded(1))
reference:
  - repeat: STEPS
    steps:
      - h: x
      - {repeat: size(pp), as: s, steps: ["h": "gelu(h @ a[s]) @ b[s]"]}
      - da, db: grad(mean(h ** 2), a, b)
      - a, b: a - 0.1 * da, b - 0.1 * db
outputs: [a, b]
