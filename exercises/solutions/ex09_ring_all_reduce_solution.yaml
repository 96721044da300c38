# The first lap is a reduce_scatter, and the second lap is an all_gather.
steps:
  - per_rank:
      - bucket: concat([reshape(dw, [-1]), db])
      - padded: pad(bucket, 0, 0, size() * CHUNK - shape(bucket, 0))
      - chunks: reshape(padded, [size(), CHUNK])
      # Each rank adds its own share to the chunk that arrives. After the last
      # hop, rank r holds the sum of chunk r.
      - passing: chunks[(rank() - 1) % size()]
      - repeat: size() - 1
        as: hop
        steps:
          - passing: shift(passing) + chunks[(rank() - hop - 2) % size()]
      # Rank r then receives the sums of chunks r - 1, r - 2 and so on.
      - finished: [passing]
      - repeat: size() - 1
        steps:
          - finished: "[shift(finished[0])] + finished"
      # The list starts with chunk r + 1. Two copies of it, end to end, contain
      # all the chunks in their proper order.
      - first: (size() - 1 - rank()) * CHUNK
      - total: narrow(concat(finished + finished), 0, first, size() * CHUNK)
      - average: assume(total / size(), replicated)
      - mean_dw: reshape(average[:IN * OUT], [IN, OUT])
      - mean_db: narrow(average, 0, IN * OUT, OUT)
