"""Compares the programs in programs/models with Hugging Face's LlamaForCausalLM in f64.

Usage: tools/pytorch/python --with transformers tools/pytorch/compare_llama.py [--step | --pin]

It downloads SmolLM2-135M-Instruct into Hugging Face's cache, and compares the logits of some text.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile

import command
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAMS = command.ROOT / "programs/models"
PINNED = command.ROOT / "tests/programs/pytorch/llama.safetensors"
TEXTS = [
    "The capital of France is Paris, and the river that runs through the middle of that city is the Seine.",
    "To train a model on many devices, each one computes the gradient of its own part of the batch.",
]
LENGTH = 17  # 16 tokens, and the last label
LEARNING_RATE = 0.001
# By norm. The run is in f32, and so are Hugging Face's norms and rotary angles, even in f64. Adam's first update is
# about the gradient's sign, which rounding decides for the smallest elements.
MOST_ERROR = {"logits": 1e-4, "loss": 1e-5, "m": 1e-3, "v": 1e-3, "weights": 1e-3}
FIELDS = {
    "embed_tokens": "embed",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "mlp_norm",
}

Tensors = dict[str, torch.Tensor]


def leaf_of(parameter: str) -> str:
    """model.layers.3.mlp.up_proj.weight is layers[3].up."""
    layer = re.search(r"\.layers\.(\d+)\.", parameter)
    module = parameter.split(".")[-2]
    return (f"layers[{layer[1]}]." if layer else "") + FIELDS.get(module, module.removesuffix("_proj"))


def logits_of(model: torch.nn.Module, tokens: torch.Tensor) -> Tensors:
    with torch.no_grad():
        return {"logits": model(tokens).logits}


def step_of(model: torch.nn.Module, tokens: torch.Tensor) -> Tensors:
    """The outputs of adamw_step.yaml, by torch.optim. It changes the model."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE)
    loss = torch.nn.functional.cross_entropy(model(tokens[:, :-1]).logits.flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    results = {"loss": loss.detach()}
    for name, weight in model.named_parameters():
        state = optimizer.state[weight]
        for tree, tensor in (("weights", weight.detach()), ("m", state["exp_avg"]), ("v", state["exp_avg_sq"])):
            results[f"{tree}.{leaf_of(name)}"] = tensor
    return results


def run(spmdrun: str, program: str, checkpoint: str, tokens: torch.Tensor, options: list[str]) -> Tensors:
    with tempfile.TemporaryDirectory() as folder:
        save_file({"tokens": tokens.contiguous()}, f"{folder}/tokens.safetensors")
        inputs = ["--input", f"model={checkpoint}", "--input", f"tokens={folder}/tokens.safetensors"]
        arguments = [str(PROGRAMS / program), "--set", "smollm2=true", *inputs, *options]
        saved = ["--save", f"{folder}/outputs.safetensors", "--json", "-"]
        done = subprocess.run([spmdrun, *arguments, *saved], stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"spmdrun ended with the status {done.returncode}")
        print(f"{program}: {json.loads(done.stdout)['verdict']}")
        return {name: tensor.clone() for name, tensor in load_file(f"{folder}/outputs.safetensors").items()}


def agrees(got: Tensors, want: Tensors) -> bool:
    if {name: tensor.shape for name, tensor in got.items()} != {name: tensor.shape for name, tensor in want.items()}:
        sys.exit("spmdrun's outputs have other names or shapes than Hugging Face's")
    errors = {name: float((got[name] - want[name]).norm() / want[name].norm()) for name in want}
    for output in MOST_ERROR:
        if names := [name for name in errors if name.split(".")[0] == output]:
            worst = max(names, key=errors.__getitem__)
            print(f"{output}: relative error {errors[worst]:.1e}" + (f", in {worst}" if len(names) > 1 else ""))
    return all(error <= MOST_ERROR[name.split(".")[0]] for name, error in errors.items())


def compare(spmdrun: str, step: bool) -> bool:
    checkpoint = hf_hub_download(MODEL, "model.safetensors")
    print(f"{checkpoint}\ntransformers {transformers.__version__}, PyTorch {torch.__version__}")
    encoded = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXTS).input_ids
    tokens = torch.tensor([ids[:LENGTH] for ids in encoded])
    if step:
        got = run(spmdrun, "adamw_step.yaml", checkpoint, tokens, ["--no-verify"])
    else:
        got = run(spmdrun, "logits.yaml", checkpoint, tokens[:, :-1], [])
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float64)
    want = step_of(model, tokens) if step else logits_of(model, tokens[:, :-1])
    if not step:
        same = got["logits"].argmax(-1) == want["logits"].argmax(-1)
        print(f"the likeliest next token is the same at {int(same.sum())} of {same.numel()} positions")
    return agrees(got, want)


def pin() -> None:
    """Writes a random checkpoint of the programs' default sizes, with what Hugging Face's model makes of it."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=20,
        num_hidden_layers=2,
        hidden_size=12,
        intermediate_size=18,
        num_attention_heads=6,
        num_key_value_heads=3,
        head_dim=4,
        rms_norm_eps=1e-5,
        rope_theta=100000,
        tie_word_embeddings=True,
    )
    model = transformers.LlamaForCausalLM(config)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3 if weight.dim() == 2 else 1)
    tokens = torch.randint(config.vocab_size, (2, LENGTH))
    tensors = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    tensors |= {"tokens": tokens, "prompts": tokens[:, :-1].contiguous()}
    model.double()
    results = logits_of(model, tokens[:, :-1]) | step_of(model, tokens)
    save_file(tensors | {name: tensor.float() for name, tensor in results.items()}, PINNED)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    command.add_option(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--step", action="store_true", help="compare the AdamW step with torch.optim's")
    mode.add_argument("--pin", action="store_true", help="write the small model and its results that the tests use")
    arguments = parser.parse_args()
    if arguments.pin:
        pin()
    elif not compare(arguments.spmdrun, arguments.step):
        sys.exit("the two differ by more than rounding")
