"""Makes every float an f64, so that rounding can neither hide a fault nor look like one."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

WIDER = {
    torch.float32: torch.float64,
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.complex64: torch.complex128,
}
CASTS = {torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16}


_loading = 0


@contextlib.contextmanager
def types_as_saved() -> Iterator[None]:
    """Loading gives each storage the type that it was saved with, and may fill it only at the end."""
    global _loading
    _loading += 1
    try:
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            yield
    finally:
        _loading -= 1


def widened(value: Any) -> Any:
    """Of a type or a tensor. Anything else stays as it is."""
    if isinstance(value, torch.dtype):
        return WIDER.get(value, value)
    if isinstance(value, torch.Tensor) and value.dtype in WIDER and not _loading:
        return value.to(WIDER[value.dtype])
    return value


def promote(arguments: dict[str, Any], written: set[str]) -> None:
    """For the narrow tensors and types that reach an operator by a way that Python does not see."""
    for name, value in arguments.items():
        if name not in written:
            arguments[name] = [widened(each) for each in value] if isinstance(value, list) else widened(value)
