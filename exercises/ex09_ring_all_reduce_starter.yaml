# Write your answer to ex09_ring_all_reduce.yaml here. That file has the
# question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex09_ring_all_reduce_starter.yaml \
#     --exercise ex09_ring_all_reduce.yaml --show
#   spmdrun grade ex09_ring_all_reduce.yaml ex09_ring_all_reduce_starter.yaml
steps:
  - per_rank:
      - passing: concat([reshape(dw, [-1]), db])
      # TODO: this ring gives the right values, but passes the whole bucket at
      # every hop. Use `pad` and `reshape` to make one chunk for each rank.
      # Sum the chunks in one lap, and hand out the sums in a second lap.
      - total: passing
      - repeat: size() - 1
        as: hop
        steps:
          - passing: shift(passing)
          - total: total + passing
      - average: assume(total / size(), replicated)
      - mean_dw: reshape(average[:IN * OUT], [IN, OUT])
      - mean_db: narrow(average, 0, IN * OUT, OUT)
