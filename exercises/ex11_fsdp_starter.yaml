# Write your answer to ex11_fsdp.yaml here. That file has the question.
# To run your answer and see what each rank holds, and then to grade it:
#   spmdrun ex11_fsdp_starter.yaml \
#     --exercise ex11_fsdp.yaml --show
#   spmdrun grade ex11_fsdp.yaml ex11_fsdp_starter.yaml
steps:
  # TODO: these steps give the right values, but every rank holds the whole
  # model. A whole weight should exist only while a pass is using it.
  - whole_ups, whole_downs: all_gather(ups, downs)
  - h: x
  - repeat: BLOCKS
    as: l
    steps:
      - h: block(h, whole_ups[l], whole_downs[l])
  - loss: all_reduce(mean((h - target) ** 2))
  - d_ups, d_downs: grad(loss, ups, downs)
  - new_ups: map("-", ups, map("*", d_ups, LR))
  - new_downs: map("-", downs, map("*", d_downs, LR))
