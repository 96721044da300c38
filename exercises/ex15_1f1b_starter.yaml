# Write your answer to ex15_1f1b.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex15_1f1b_starter.yaml \
#     --exercise ex15_1f1b.yaml --show
#   spmdrun grade ex15_1f1b.yaml ex15_1f1b_starter.yaml
steps:
  # TODO: these steps are GPipe. They give the right values, but keep the
  # activations of every micro-batch. Rewrite them in a per_rank block, in which
  # each stage follows its own schedule with `send(x, dst=r)` and
  # `recv(like=x, src=r)`. Inside that block, a stage's own weight is `ws[0]`.
  # TODO: a `grad` in that block stops at recv, so send the gradient back.
  # TODO: neighbours send to each other at the same time. Use `async=true` and
  # `wait`, so that they do not wait for each other for ever.
  - loss: 0
  - repeat: MICRO
    as: m
    steps:
      - h: embedding(tokens[m], table)
      - repeat: size()
        as: s
        steps:
          - h: tanh(send(h, to=s) @ ws[s])
      - loss: loss + cross_entropy(h @ head, labels[m]) / MICRO
  - d_table, d_ws, d_head: grad(loss, table, ws, head)
