# Rank 0 makes its all_reduce on another line than the others. hangs_in_gloo.py has the transcription.
mesh: 4
inputs:
  g: {shape: [5], placement: partial}
steps:
  - per_rank:
      - if: rank() == 0
        steps:
          - total: all_reduce(g)
        else:
          - total: all_reduce(g)
outputs: [total]
