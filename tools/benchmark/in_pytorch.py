"""A workload in torch.distributed, over gloo on loopback. Prints the median seconds of a step.

Usage: in_pytorch.py WORKLOAD REPEAT [ELEMENTS]
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import gelu, rms_norm, scaled_dot_product_attention, silu

RANKS = 2
# Without bf16 instructions a step takes so long that the first, with its warming up, has to do.
LONG_STEP_SECONDS = 15

# Puts fresh inputs in place, and returns the step that is timed.
Prepare = Callable[[], Callable[[], object]]


def first() -> None:
    torch.manual_seed(0)
    x, w = torch.randn(8, 64), torch.randn(64, 4)
    rank = dist.get_rank()
    piece = torch.empty(8, 64 // RANKS)
    dist.scatter(piece, [part.contiguous() for part in x.chunk(RANKS, dim=1)] if rank == 0 else None)
    dist.broadcast(w, 0)
    y = piece @ w.chunk(RANKS)[rank]
    dist.reduce(y, 0)
    dist.broadcast(y, 0)
    if not torch.allclose(y.double(), x.double() @ w.double(), atol=1e-4):
        raise RuntimeError("the ranks differ from one device")


def mlp() -> Prepare:
    x = torch.randn(512, 1024)
    w1 = (0.03 * torch.randn(1024, 4096 // RANKS)).requires_grad_()
    w2 = (0.02 * torch.randn(4096 // RANKS, 1024)).requires_grad_()

    def step() -> object:
        term = gelu(x @ w1) @ w2
        y = term.detach()
        dist.all_reduce(y)
        return torch.autograd.grad(term, (w1, w2), y * (2 / y.numel()))

    return lambda: step


def attention() -> Prepare:
    heads = 8 // RANKS
    q, k, v = (torch.randn(4, heads, 256, 64) for _ in range(3))
    wo = 0.05 * torch.randn(heads, 64, 512)

    def step() -> Tensor:
        y = torch.einsum("bhsd,hde->bse", scaled_dot_product_attention(q, k, v), wo).contiguous()
        dist.all_reduce(y)
        return y

    return lambda: step


class SyncGrad(torch.autograd.Function):
    """Megatron's f: the identity, whose gradient is summed over the ranks."""

    @staticmethod
    def forward(_context: Any, x: Tensor) -> Tensor:
        return x

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        dist.all_reduce(gradients[0])
        return gradients[0]


class AllReduce(torch.autograd.Function):
    """Megatron's g: a sum in place, whose gradient is the identity."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.mark_dirty(x)
        dist.all_reduce(x)
        return x

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        return gradients[0]


def llama(dtype: torch.dtype) -> Prepare:
    tokens, width, head = 2048, 768, 64
    queries, keys, hidden = width // RANKS, 256 // RANKS, 2048 // RANKS
    shapes = [(width, queries), (width, keys), (width, keys), (queries, width), (width, hidden), (width, hidden)]
    layers = [[0.03 * torch.randn(shape) for shape in shapes] + [0.02 * torch.randn(hidden, width)] for _ in range(2)]
    layers = [[weight.to(dtype).requires_grad_() for weight in layer] for layer in layers]
    torch.manual_seed(0)
    start = torch.randn(tokens, width).to(dtype)

    def step() -> object:
        x = start
        for wq, wk, wv, wo, gate, up, down in layers:
            h = SyncGrad.apply(rms_norm(x, (width,), eps=1e-5))
            q, k, v = ((h @ w).view(1, tokens, -1, head).transpose(1, 2) for w in (wq, wk, wv))
            attended = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            x = x + AllReduce.apply(attended.transpose(1, 2).reshape(tokens, queries) @ wo)
            h = SyncGrad.apply(rms_norm(x, (width,), eps=1e-5))
            x = x + AllReduce.apply((silu(h @ gate) * (h @ up)) @ down)
        return torch.autograd.grad(x.square().mean(), [weight for layer in layers for weight in layer])

    return lambda: step


def train() -> Prepare:
    x, t = torch.randn(64 // RANKS, 64), torch.randn(64 // RANKS, 8)
    torch.manual_seed(0)
    starts = (0.1 * torch.randn(64, 128), 0.1 * torch.randn(128, 8))

    def steps(w1: Tensor, w2: Tensor) -> None:
        for _ in range(100):
            loss = ((torch.tanh(x @ w1) @ w2 - t) ** 2).sum() / (64 * 8)
            bucket = torch.cat([g.flatten() for g in torch.autograd.grad(loss, (w1, w2))])
            dist.all_reduce(bucket)
            with torch.no_grad():
                for w, g in zip((w1, w2), bucket.split([w1.numel(), w2.numel()]), strict=True):
                    w.sub_(g.view_as(w), alpha=0.05)

    def prepare() -> Callable[[], None]:
        w1, w2 = (start.clone().requires_grad_() for start in starts)
        return lambda: steps(w1, w2)

    return prepare


def all_reduce(elements: int) -> Prepare:
    start = torch.randn(elements)
    g = torch.empty(elements)

    def prepare() -> Callable[[], object]:
        g.copy_(start)
        return lambda: dist.all_reduce(g)

    return prepare


def median_seconds(prepare: Prepare, repeat: int) -> float:
    seconds = []
    for _ in range(1 + repeat):
        step = prepare()
        dist.barrier()
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
        if len(seconds) == 1:
            longest = torch.tensor(seconds)
            dist.all_reduce(longest, dist.ReduceOp.MAX)
            if longest.item() > LONG_STEP_SECONDS:
                return seconds[0]
    return statistics.median(seconds[1:])


def run_rank(rank: int, folder: str) -> None:
    name, repeat, *sizes = sys.argv[1:]
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // RANKS))
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS)
    if name == "first":
        first()
    else:
        workloads: dict[str, Callable[..., Prepare]] = {f.__name__: f for f in (mlp, attention, train, all_reduce)}
        workloads |= {"llama": partial(llama, torch.float32), "llama-bf16": partial(llama, torch.bfloat16)}
        seconds = median_seconds(workloads[name](*map(int, sizes)), int(repeat))
        if rank == 0:
            print(seconds)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as store:
        # Forking imports PyTorch once, where spawning would for each rank.
        torch.multiprocessing.start_processes(run_rank, (store,), RANKS, start_method="fork")
