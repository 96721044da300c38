description: >
  The model that the training programs import.
  It is written as if for a single device. The placements of its arguments
  decide which part each rank computes.
functions:
  # This collects the weights in a record, which is a group of named values.
  # Each field of `layers` holds one weight of every layer, stacked along the
  # first dimension.
  transformer(embed, position, wqkv, wo, w1, w2, head):
    - return: record(embed=embed, position=position, layers=record(qkv=wqkv, out=wo, up=w1, down=w2), head=head)
  weights_of_layer(w, l):
    - return: map(select, w.layers, dim=0, index=l)

  self_attention(x, w):
    - qkv: einsum("bsd,cdhk->cbhsk", x, w.qkv)
    - scores: qkv[0] @ qkv[1].mT / sqrt(shape(qkv, -1))
    - shares: softmax(where(tril(ones(shape(scores)[-2:])) > 0, scores, -inf))
    - return: einsum("bhsk,hkd->bsd", shares @ qkv[2], w.out)
  mlp(x, w):
    - return: gelu(x @ w.up) @ w.down
  layer(x, w):
    - x: x + self_attention(layer_norm(x), w)
    - return: x + mlp(layer_norm(x), w)

  # The model learns to predict the token that comes before each token.
  loss_of(x, head, ids):
    - return: cross_entropy(layer_norm(x) @ head, pad(ids, 1, 1, -1))
  model_loss(ids, w):
    - x: embedding(ids, w.embed) + w.position
    - repeat: shape(w.layers.qkv, 0)
      as: l
      steps:
        - x: layer(x, weights_of_layer(w, l))
    - return: loss_of(x, w.head, ids)
