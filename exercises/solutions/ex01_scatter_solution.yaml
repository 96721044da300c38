# A row of y needs one row of x, and all of w.
steps:
  - my_x: scatter(x, dim=0)   # each rank gets four rows
  - my_w: broadcast(w)        # each rank gets a copy
  - y: my_x @ my_w            # each rank computes its four rows of y
