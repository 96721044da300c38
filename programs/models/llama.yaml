description: >
  A Llama model for other programs to import.
  It supports tensor parallelism and FSDP. Its formulas and the layout of its
  weights are those of Hugging Face's LlamaForCausalLM, without biases or
  rope_scaling. logits.yaml shows the fields of `model`.
functions:
  # This returns the logits for `tokens`, whose shape is [batch, sequence]. The
  # logits are sharded by vocabulary over the axis `tp`. Pass model.embed as
  # `head` if the two weights are tied. Weights that are also sharded over the
  # axis `fsdp` are gathered each time they are used.
  llama(tokens, model, head, head_dim, rope_theta, tp, fsdp=[], eps=1e-5):
    - angle: arange(shape(tokens, 1))[:, None] * rope_theta ** (-2.0 * arange(head_dim // 2) / head_dim)
    - rope: record(cos=cos(angle), sin=sin(angle))
    - x: all_reduce(embedding(tokens, llama_gather(model.embed, fsdp)), axis=tp)
    - repeat: len(model.layers)
      as: i
      steps:
        - layer: llama_gather(model.layers[i], fsdp)
        - x: x + llama_attention(llama_norm(x, layer.attn_norm, eps, tp), layer, rope, head_dim, tp)
        - x: x + llama_mlp(llama_norm(x, layer.mlp_norm, eps, tp), layer, tp)
    - return: llama_norm(x, llama_gather(model.norm, fsdp), eps, tp) @ llama_gather(head, fsdp).T

  # The backward pass gathers the weights again, and then sums their gradients
  # over `fsdp` with a reduce_scatter.
  llama_gather(weights, fsdp):
    - return: recompute(all_gather(weights, axis=fsdp))

  # Each rank along `tp` does different work with the result, so the backward
  # pass has to sum the result's gradient.
  llama_norm(x, gain, eps, tp):
    - return: sync_grad(rms_norm(x, eps) * gain, axis=tp)

  # Each rank has some of the key and value heads, and the query heads that use
  # them.
  llama_attention(x, layer, rope, head_dim, tp):
    - assert: shape(layer.k, 0) // head_dim % size(tp) == 0
      message: the number of tensor-parallel ranks must divide the number of key and value heads
    - q, k, v: map(llama_heads, x, [layer.q, layer.k, layer.v], head_dim=head_dim)
    - heads: attention(llama_rotate(q, rope), llama_rotate(k, rope), v, causal=true)
    - return: all_reduce(reshape(transpose(heads, 1, 2), [shape(x, 0), shape(x, 1), -1]) @ layer.o.T, axis=tp)

  # The result has the shape [batch, heads, sequence, head_dim].
  llama_heads(x, weight, head_dim):
    - return: transpose(reshape(x @ weight.T, [shape(x, 0), shape(x, 1), -1, head_dim]), 1, 2)

  # Rotary position embeddings rotate pairs of entries. Each entry in the first
  # half of a head is paired with one in the second half.
  llama_rotate(t, rope):
    - a, b: chunk(t, 2, dim=-1)
    - return: concat([a * rope.cos - b * rope.sin, b * rope.cos + a * rope.sin], dim=-1)

  llama_mlp(x, layer, tp):
    - return: all_reduce((silu(x @ layer.gate.T) * (x @ layer.up.T)) @ layer.down.T, axis=tp)
