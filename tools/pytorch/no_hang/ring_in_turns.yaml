# Blocking sends go round a ring if rank 0 receives first. hangs_in_gloo.py has the transcription.
mesh: 4
inputs:
  g: {shape: [5], placement: partial}
steps:
  - per_rank:
      - total, right, left: g, (rank() + 1) % size(), (rank() - 1) % size()
      - repeat: size() - 1
        steps:
          - incoming: recv(like=g, src=left) if rank() == 0 else g
          - _: send(g, dst=right)
          - g: incoming if rank() == 0 else recv(like=g, src=left)
          - total: total + g
outputs: [total]
