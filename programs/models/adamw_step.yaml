# One AdamW step of a Llama under FSDP and tensor parallelism. As it stands, it has small random weights.
# For HuggingFaceTB/SmolLM2-135M-Instruct, add: --set smollm2=true --input model=model.safetensors
import: [llama.yaml]
mesh: {dp: 2, tp: 3}
params:
  smollm2: false
  B: 2                          # sequences
  S: 16                         # tokens in each, and one more as the last label
  V: 49152 if smollm2 else 20   # vocab_size
  L: 30 if smollm2 else 2       # num_hidden_layers
  D: 576 if smollm2 else 12     # hidden_size
  F: 1536 if smollm2 else 18    # intermediate_size
  H: 9 if smollm2 else 6        # num_attention_heads
  G: 3                          # num_key_value_heads
  K: 64 if smollm2 else 4       # head_dim
# A weight is [outputs, inputs]. tp cuts one of the two, and FSDP then cuts the first dimension of each piece.
x-gain: &gain {shape: [D], std: 1, placement: {dp: sharded(0)}}
x-rowwise: &rowwise {tp: sharded(1), dp: sharded(0)}
inputs:
  tokens: {shape: [B, S + 1], init: randint, high: V, placement: {dp: sharded(0)}}
  model:
    std: D ** -0.5
    placement: {tp: sharded(0), dp: sharded(0)}
    fields:
      embed: {key: model.embed_tokens.weight, shape: [V, D]}
      layers:
        count: L
        fields:
          attn_norm: {key: "model.layers.{i}.input_layernorm.weight", <<: *gain}
          q: {key: "model.layers.{i}.self_attn.q_proj.weight", shape: [H * K, D]}
          k: {key: "model.layers.{i}.self_attn.k_proj.weight", shape: [G * K, D]}
          v: {key: "model.layers.{i}.self_attn.v_proj.weight", shape: [G * K, D]}
          o: {key: "model.layers.{i}.self_attn.o_proj.weight", shape: [D, H * K], placement: *rowwise}
          mlp_norm: {key: "model.layers.{i}.post_attention_layernorm.weight", <<: *gain}
          gate: {key: "model.layers.{i}.mlp.gate_proj.weight", shape: [F, D]}
          up: {key: "model.layers.{i}.mlp.up_proj.weight", shape: [F, D]}
          down: {key: "model.layers.{i}.mlp.down_proj.weight", shape: [D, F], placement: *rowwise}
      norm: {key: model.norm.weight, <<: *gain}
steps:
  - logits: llama(tokens[:, :-1], model, head=model.embed, head_dim=K, rope_theta=100000, tp=tp, fsdp=dp)
  - loss: cross_entropy(all_gather(logits, axis=tp), tokens[:, 1:])
  - grads: grad(loss, model)          # each is sharded like its weight, and so are the moments
  - weights, m, v: map(adamw, model, grads, 0, 0, step=1, lr=0.001)
  - loss: all_reduce(loss, axis=dp)   # only to report it
outputs: [loss, weights, m, v]        # Adam hides a gradient's scale from the weights, but not from its moments
