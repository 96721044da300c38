"""A workload in eager PyTorch on one device. Prints the median seconds of a step.

Usage: in_pytorch_on_gpu.py DEVICE WORKLOAD DTYPE REPEAT [NAME=VALUE...]
"""

import math
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.nn.functional import gelu, rms_norm, scaled_dot_product_attention, silu

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

Sizes = dict[str, int]
Step = Callable[[], object]


def mlp(sizes: Sizes) -> Step:
    x = torch.randn(sizes["B"], sizes["D"])
    w1 = (0.03 * torch.randn(sizes["D"], sizes["H"])).requires_grad_()
    w2 = (0.02 * torch.randn(sizes["H"], sizes["D"])).requires_grad_()
    return lambda: torch.autograd.grad(((gelu(x @ w1) @ w2) ** 2).mean(), (w1, w2))


def attention(sizes: Sizes) -> Step:
    """Step by step, as the program is written, and so without scaled_dot_product_attention."""
    q, k, v = (torch.randn(*(sizes[name] for name in "BHSK")) for _ in range(3))
    wo = 0.05 * torch.randn(sizes["H"], sizes["K"], sizes["D"])
    return lambda: torch.einsum("bhsd,hde->bse", torch.softmax((q @ k.mT).div_(math.sqrt(sizes["K"])), dim=-1) @ v, wo)


def llama(sizes: Sizes) -> Step:
    tokens, head, hidden = sizes["S"], sizes["K"], sizes["F"]
    keys = sizes["G"] * head
    width = keys * sizes["R"]
    shapes = [(width, width), (width, keys), (width, keys), (width, width), (width, hidden), (width, hidden)]
    layers = [
        [(0.03 * torch.randn(shape)).requires_grad_() for shape in shapes]
        + [(0.02 * torch.randn(hidden, width)).requires_grad_()]
        for _ in range(sizes["L"])
    ]
    start = torch.randn(tokens, width)

    def step() -> object:
        x = start
        for wq, wk, wv, wo, gate, up, down in layers:
            h = rms_norm(x, (width,), eps=1e-5)
            q, k, v = ((h @ w).view(1, tokens, -1, head).transpose(1, 2) for w in (wq, wk, wv))
            attended = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            x = x + attended.transpose(1, 2).reshape(tokens, width) @ wo
            h = rms_norm(x, (width,), eps=1e-5)
            x = x + (silu(h @ gate) * (h @ up)) @ down
        return torch.autograd.grad(x.square().mean(), [weight for layer in layers for weight in layer])

    return step


def train(sizes: Sizes) -> Step:
    x, t = torch.randn(64, 64), torch.randn(64, 8)
    weights = [(0.1 * torch.randn(shape)).requires_grad_() for shape in ((64, 128), (128, 8))]

    def steps() -> None:
        for _ in range(sizes["steps"]):
            gradients = torch.autograd.grad(((torch.tanh(x @ weights[0]) @ weights[1] - t) ** 2).mean(), weights)
            with torch.no_grad():
                for i, weight in enumerate(weights):
                    weight.sub_(gradients[i], alpha=0.05)

    return steps


def chain(sizes: Sizes) -> Step:
    x = torch.rand(sizes["n"])
    return lambda: x.mul_(1.5).add_(0.25).tanh_().mul_(0.5).add_(1)


def copy(sizes: Sizes) -> Step:
    source, target = torch.rand(sizes["n"]), torch.empty(sizes["n"])
    return lambda: target.copy_(source)


def sums(sizes: Sizes) -> Step:
    x = torch.rand(sizes["R"], sizes["C"])
    return lambda: (x.sum(dim=1), x.sum(dim=0))


def all_reduce(sizes: Sizes) -> Step:
    """What two ranks on one card come to."""
    first, second = torch.randn(sizes["n"]), torch.randn(sizes["n"])
    return lambda: second.copy_(first.add_(second))


def main(device: str, name: str, dtype: str, repeat: str, *settings: str) -> None:
    torch.set_default_device(device)
    torch.set_default_dtype(DTYPES[dtype])
    sizes = {setting.split("=")[0]: int(setting.split("=")[1]) for setting in settings}
    step = {f.__name__: f for f in (mlp, attention, llama, train, chain, copy, sums, all_reduce)}[name](sizes)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    seconds = []
    for _ in range(1 + int(repeat)):
        wait()
        start = time.perf_counter()
        step()
        wait()
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds[1:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
