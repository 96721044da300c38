# A tensor decides the branch, and one side communicates. The scale starts too high for f16, so the first steps are skipped.
mesh: 2
dtype: f16
inputs:
  x: {data: [[1, 0], [0, 1], [1, 1], [1, -1]], placement: sharded(0)}
  w: {data: [1, 2], dtype: f32, placement: replicated}
steps:
  - scale, taken: 2.0 ** 18, 0
  - repeat: 12
    steps:
      - g: grad(mean(cast(x @ cast(w, f16), f32) ** 2) * scale, w)
      - total: all_reduce(g)
      - if: all(isfinite(total))
        steps:
          - taken: taken + 1
          - w: all_gather(shard(w) - shard(total) / (8 * scale))
        else:
          - scale: scale / 2
expect:
  scale: {data: 16384}
  taken: {data: 8}
  w: {data: [0.18992721, 0.37985442], rel_error: 0.01}   # each step multiplies it by 13/16
