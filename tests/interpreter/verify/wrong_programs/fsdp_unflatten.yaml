# A gathered flat bucket is read as if each weight were in one piece.
expect_verdict: mismatch
mesh: {dp: 2}
inputs:
  a: {shape: [4, 3], placement: sharded(0)}
  b: {shape: [4, 3], placement: sharded(0)}
steps:
  - per_rank:
      - flat: concat([reshape(a, [-1]), reshape(b, [-1])])
      - whole: all_gather(flat)
      - wa: reshape(narrow(whole, 0, 0, 12), [4, 3])  # the cause
      - y: tanh(wa)
outputs: [y]
