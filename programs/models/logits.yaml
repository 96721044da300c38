# A Llama's logits, with tensor parallelism.
#
# By default, the model is tiny and has random weights. To run the checkpoint of
# HuggingFaceTB/SmolLM2-135M-Instruct, add
# `--set smollm2=true --input model=model.safetensors`. The comments beside the
# sizes give their names in Hugging Face's config.json, and each `key` is the
# name of a tensor in the checkpoint.
import: [llama.yaml]
mesh: {tp: 3}
params:
  smollm2: false
  B: 2                          # sequences in the batch
  S: 16                         # tokens in each sequence
  V: 49152 if smollm2 else 20   # vocab_size
  L: 30 if smollm2 else 2       # num_hidden_layers
  D: 576 if smollm2 else 12     # hidden_size
  F: 1536 if smollm2 else 18    # intermediate_size
  H: 9 if smollm2 else 6        # num_attention_heads
  G: 3                          # num_key_value_heads
  K: 64 if smollm2 else 4       # head_dim
inputs:
  tokens: {shape: [B, S], init: randint, high: V, placement: replicated}
  model:
    std: D ** -0.5
    # A weight is [outputs, inputs], so each rank gets some of the outputs.
    placement: sharded(0)
    fields:
      embed: {key: model.embed_tokens.weight, shape: [V, D]}
      layers:
        count: L
        fields:
          attn_norm: {key: "model.layers.{i}.input_layernorm.weight", shape: [D], std: 1, placement: replicated}
          q: {key: "model.layers.{i}.self_attn.q_proj.weight", shape: [H * K, D]}
          k: {key: "model.layers.{i}.self_attn.k_proj.weight", shape: [G * K, D]}
          v: {key: "model.layers.{i}.self_attn.v_proj.weight", shape: [G * K, D]}
          o: {key: "model.layers.{i}.self_attn.o_proj.weight", shape: [D, H * K], placement: sharded(1)}
          mlp_norm: {key: "model.layers.{i}.post_attention_layernorm.weight", shape: [D], std: 1, placement: replicated}
          gate: {key: "model.layers.{i}.mlp.gate_proj.weight", shape: [F, D]}
          up: {key: "model.layers.{i}.mlp.up_proj.weight", shape: [F, D]}
          down: {key: "model.layers.{i}.mlp.down_proj.weight", shape: [D, F], placement: sharded(1)}
      norm: {key: model.norm.weight, shape: [D], std: 1, placement: replicated}
steps:
  - logits: all_gather(llama(tokens, model, head=model.embed, head_dim=K, rope_theta=100000, tp=tp))
outputs: [logits]
