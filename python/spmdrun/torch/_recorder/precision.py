"""Makes every float an f64, so that rounding can neither hide a fault nor look like one."""

from typing import Any

import torch

WIDER = {
    torch.float32: torch.float64,
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.complex64: torch.complex128,
}
CASTS = {torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16}


def widened(value: Any) -> Any:
    """Of a type or a tensor. Anything else stays as it is."""
    if isinstance(value, torch.dtype):
        return WIDER.get(value, value)
    if isinstance(value, torch.Tensor) and value.dtype in WIDER:
        return value.to(WIDER[value.dtype])
    return value


def promote(arguments: dict[str, Any], written: set[str]) -> None:
    """For the narrow tensors and types that reach an operator by a way that Python does not see."""
    for name, value in arguments.items():
        if name not in written:
            arguments[name] = [widened(each) for each in value] if isinstance(value, list) else widened(value)
