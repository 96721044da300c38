# One AdamW step of a sharded Llama.
# It combines FSDP with tensor parallelism, on small random weights by default.
# To run the checkpoint of HuggingFaceTB/SmolLM2-135M-Instruct, add
# `--set smollm2=true --input model=model.safetensors`.
import: [llama.yaml]
mesh: {dp: 2, tp: 3}
params:
  smollm2: false
  B: 2                          # sequences in the batch
  S: 16                         # tokens in each sequence, plus a last label
  V: 49152 if smollm2 else 20   # vocab_size
  L: 30 if smollm2 else 2       # num_hidden_layers
  D: 576 if smollm2 else 12     # hidden_size
  F: 1536 if smollm2 else 18    # intermediate_size
  H: 9 if smollm2 else 6        # num_attention_heads
  G: 3                          # num_key_value_heads
  K: 64 if smollm2 else 4       # head_dim
# A weight is [outputs, inputs]. tp shards one of those two dimensions, and FSDP
# then splits each tp shard again along its first dimension.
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
  - grads: grad(loss, model)          # They are sharded like the weights.
  - weights, m, v: map(adamw, model, grads, 0, 0, step=1, lr=0.001)
  - loss: all_reduce(loss, axis=dp)   # This is only for reporting.
# m and v would reveal a wrongly scaled gradient, which Adam's update hides.
outputs: [loss, weights, m, v]
