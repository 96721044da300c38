# Each collective on 8-bit floats, in uneven blocks, and casts that fuse with their neighbours.
mesh: 3
inputs:
  x: {shape: [10, 40], placement: sharded(0)}
  stored: {shape: [7, 8], dtype: f8e5m2, placement: sharded(0)}
  terms: {shape: [5, 8], init: uniform, low: 1, high: 2, placement: partial}
steps:
  - scale: 448 / max(abs(x), dim=1, keepdim=true)
  - q: cast(x * scale, f8e4m3)
  - whole: cast(all_gather(q), f32) / all_gather(scale)
  - columns: all_to_all(stored, dim=1)
  - sent: replicate(send(gather(transpose(q)), to=2))
  - total: all_reduce(cast(terms, f8e4m3))
  - blocks: reduce_scatter(cast(terms, f8e4m3))
  - largest: all_reduce(cast(max(x, dim=0), f8e5m2), op=max)
  - rows: all_reduce(embedding(arange(7), stored))
outputs: [whole, columns, sent, total, blocks, largest, rows]
