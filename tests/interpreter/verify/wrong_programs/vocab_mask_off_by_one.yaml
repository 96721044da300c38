# A vocabulary-parallel embedding takes the first id of the next rank for its own.
expect_verdict: mismatch
mesh: {tp: 2}
inputs:
  ids: {shape: [32], init: randint, high: 8, placement: replicated}
  table: {shape: [8, 3], placement: sharded(0)}
steps:
  - per_rank:
      - n: shape(table, 0)
      - start: rank() * n
      - local: ids - start
      - inside: (local >= 0) * (local <= n)  # the cause
      - safe: clamp(local, 0, n - 1)
      - rows: embedding(safe, table) * unsqueeze(inside, 1)
      - h: all_reduce(rows)
      - y: tanh(h)
outputs: [y]
