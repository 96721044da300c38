"""Follows data by the bytes of each storage, so that views and in-place operations need no rules of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """What one operation wrote to one tensor."""

    operands: list[Value]
    is_trained: bool = False  # it depends on a parameter, and so is not just data
    is_live: bool = False  # it was sent, compared or read into Python, or such a value was made from it
    initializes: bool = False  # a parameter starts from it
    is_arbitrary: bool = False  # one device's random draw, which stands for draws that differ between the ranks
    index: int | None = None  # in the recording


@dataclass(eq=False, slots=True)
class Memory:
    """What is known of one storage."""

    writes: list[tuple[int, int, Value]] = field(default_factory=list)  # the first byte, the end, and who wrote there
    is_external: bool = True  # no operation allocated it, so it came from NumPy, a list or a file
    is_parameter: bool = False
    is_trained: bool = False  # it was allocated in the shape of a trained value, as a dropout mask is
    origin: int | None = None  # the site that brought an external storage in


def local(tensor: torch.Tensor) -> torch.Tensor:
    while isinstance(tensor, DTensor | AsyncCollectiveTensor):
        tensor = tensor._local_tensor if isinstance(tensor, DTensor) else tensor.elem
    return tensor


def has_memory(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested) and torch._C._has_storage(tensor)


def memory_of(tensor: torch.Tensor) -> Memory:
    # PyTorch keeps a storage's Python object, with its attributes, for as long as the storage lives.
    attributes = vars(tensor.untyped_storage())
    memory: Memory | None = attributes.get("spmdrun_memory")
    if memory is None:
        memory = attributes["spmdrun_memory"] = Memory()
    return memory


def byte_range(tensor: torch.Tensor) -> tuple[int, int]:
    if tensor.numel() == 0:
        return 0, 0
    first = int(tensor.storage_offset())
    last = first + sum([(size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)])
    return first * tensor.element_size(), (last + 1) * tensor.element_size()


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill their range of bytes, in whatever order."""
    start, end = byte_range(tensor)
    return end - start == tensor.nbytes


def overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    if memory_of(a) is not memory_of(b):
        return False
    (a_start, a_end), (b_start, b_end) = byte_range(a), byte_range(b)
    if max(a_start, b_start) >= min(a_end, b_end):
        return False
    if (is_dense(a) and is_dense(b)) or a.element_size() != b.element_size():
        return True
    # Columns of one matrix have ranges that cross, and no element in common.
    elements = torch.arange(max(a_end, b_end) // a.element_size())
    offsets = [elements.as_strided(each.shape, each.stride(), each.storage_offset()) for each in (a, b)]
    return bool(torch.isin(offsets[0], offsets[1]).any())


def writers(tensor: torch.Tensor) -> list[Value]:
    start, end = byte_range(tensor)
    return [value for first, last, value in memory_of(tensor).writes if first < end and start < last]


def is_part(tensor: torch.Tensor) -> bool:
    """Whether it is a slice of what an operation wrote."""
    start, end = byte_range(tensor)
    size = min(end - start, tensor.nbytes)
    return any(first < end and start < last and size < last - first for first, last, _ in memory_of(tensor).writes)


def write(tensor: torch.Tensor, value: Value) -> None:
    memory = memory_of(tensor)
    start, end = byte_range(tensor)
    if is_dense(tensor):
        before = [(first, min(last, start), old) for first, last, old in memory.writes if first < start]
        after = [(max(first, end), last, old) for first, last, old in memory.writes if last > end]
        memory.writes = before + after
    memory.writes.append((start, end, value))


def ancestors(values: Iterable[Value], goes_on: Callable[[Value], bool]) -> Iterator[Value]:
    """The values that pass the test, and those of their operands that do, and so on."""
    pending = list(values)
    seen = set()
    while pending:
        value = pending.pop()
        if value not in seen and goes_on(value):
            seen.add(value)
            pending += value.operands
            yield value


def mark_live(values: Iterable[Value]) -> None:
    for value in ancestors(values, lambda each: not each.is_live):
        value.is_live = True


def mark_parameter(tensor: torch.Tensor) -> None:
    tensor = local(tensor)
    if not has_memory(tensor):
        return
    memory_of(tensor).is_parameter = True
    for value in ancestors(writers(tensor), lambda each: not each.is_trained):
        value.initializes = True


def tensors_in(argument: Any) -> list[torch.Tensor]:
    if isinstance(argument, torch.Tensor):
        return [argument] if has_memory(argument) else []
    if isinstance(argument, list | tuple):
        return [tensor for each in argument if not isinstance(each, int) for tensor in tensors_in(each)]
    return []
