"""The language's maths operations, each as the PyTorch call that defines its meaning."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "i64": torch.int64,
    "i32": torch.int32,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
}


def as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else torch.tensor(x)


def cast(x: Any, dtype: torch.dtype | None = None, like: Tensor | None = None) -> Tensor:
    return as_tensor(x).to(dtype if like is None else like.dtype)


def over(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduction(x: Tensor, dim: Any = None, keepdim: bool = False, **options: Any) -> Tensor:
        return reduce(x, dim=list(range(x.ndim)) if dim is None else dim, keepdim=keepdim, **options)

    return reduction


def pad(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    return functional.pad(x, [0, 0] * (x.ndim - 1 - dim % x.ndim) + [before, after])


def prod(x: Tensor, dim: int | list[int] | None = None, keepdim: bool = False) -> Tensor:
    """PyTorch takes one dimension at a time."""
    if dim is None:
        return torch.prod(x)
    for each in sorted((d % x.ndim for d in (dim if isinstance(dim, list) else [dim])), reverse=True):
        x = torch.prod(x, each, keepdim)
    return x


def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Tensor]:
    """The language's order is stable whether or not that is asked for."""
    del stable
    return list(torch.sort(x, dim=dim, descending=descending, stable=True))


def cross_entropy(logits: Tensor, labels: Tensor, **options: Any) -> Tensor:
    """PyTorch wants the classes second, and the language has them last."""
    rows = logits.reshape(-1, logits.shape[-1])
    loss = functional.cross_entropy(rows, labels.reshape(rows.shape if labels.is_floating_point() else -1), **options)
    return loss.reshape(logits.shape[:-1]) if loss.ndim > 0 else loss


def attention(
    q: Tensor, k: Tensor, v: Tensor, causal: bool = False, mask: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """PyTorch has to be told that heads are grouped."""
    is_grouped = min(q.ndim, k.ndim) >= 3 and 1 < k.shape[-3] < q.shape[-3]
    return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=is_grouped)


def grad(loss: Tensor, *values: Tensor) -> Any:
    if loss.requires_grad:
        found = torch.autograd.grad(loss, values, retain_graph=True, materialize_grads=True)
    else:
        found = [torch.zeros_like(value) for value in values]
    return found[0] if len(values) == 1 else list(found)


def on_tensors(function: Callable[..., Tensor], *values: Any) -> Tensor:
    return function(*map(as_tensor, values))


TAKE_NUMBERS = (
    "exp log sqrt rsqrt abs sign round floor ceil reciprocal sin cos tanh erf sigmoid relu maximum minimum "
    "isnan isinf isfinite"
).split()
SAME_IN_TORCH = (
    "where clamp detach matmul einsum reshape permute unsqueeze squeeze concat stack narrow select "
    "argmax cumsum take_along_dim index_add tril triu zeros ones eye arange zeros_like "
    "any all split chunk flip roll repeat_interleave"
).split()

MATHS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(on_tensors, getattr(torch, name)) for name in TAKE_NUMBERS},
    **{name: getattr(torch, name) for name in SAME_IN_TORCH},
    "silu": functional.silu,
    "gelu": functional.gelu,
    "softplus": functional.softplus,
    "cast": cast,
    "sum": over(torch.sum),
    "mean": over(torch.mean),
    "max": over(torch.amax),
    "min": over(torch.amin),
    "prod": prod,
    "var": over(torch.var),
    "logsumexp": over(torch.logsumexp),
    "transpose": lambda x, a=-2, b=-1: x.transpose(a, b),
    "pad": pad,
    "shape": lambda x, dim=None: list(x.shape) if dim is None else x.shape[dim],
    "softmax": lambda x, dim=-1: torch.softmax(x, dim),
    "log_softmax": lambda x, dim=-1: torch.log_softmax(x, dim),
    "attention": attention,
    "layer_norm": lambda x, eps=1e-5: functional.layer_norm(x, x.shape[-1:], eps=eps),
    "rms_norm": lambda x, eps=1e-5: functional.rms_norm(x, x.shape[-1:], eps=eps),
    "embedding": functional.embedding,
    "cross_entropy": cross_entropy,
    "conv2d": functional.conv2d,
    "one_hot": lambda ids, n: functional.one_hot(ids, n).to(torch.get_default_dtype()),
    "topk": lambda x, k, dim=-1: list(torch.topk(x, k, dim)),
    "sort": sort,
    "argsort": lambda x, *arguments, **options: sort(x, *arguments, **options)[1],
    "bincount": lambda x, n, weights=None: torch.bincount(x, weights, minlength=n),
    "grad": grad,
    "recompute": lambda value: value,
    "len": len,
}
