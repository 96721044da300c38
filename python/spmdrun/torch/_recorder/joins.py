"""Ways to make the single-device tensor from those of the ranks."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

T = TypeVar("T")
PLACEMENT = re.compile(r"(replicated)|(sharded)\((-?\d+)\)|(partial)(?:\((sum|avg|max|min)\))?|(on)\((\d+)\)")
REDUCTIONS = {"sum": torch.sum, "avg": torch.mean, "max": torch.amax, "min": torch.amin}


class CannotJoin(Exception):
    pass


@dataclass(frozen=True)
class AxisPlacement:
    size: int  # of the axis, on the ranks
    kind: str
    index: int  # the sharded dimension, or the holder
    op: str


def parse_placement(placement: object, mesh: dict[str, int], ranks: int, ndim: int) -> list[AxisPlacement]:
    """One for each axis, outermost first. A single placement is for all the ranks as one axis."""
    if not isinstance(placement, Mapping):
        return [_parse_one(placement, ranks, ndim)]
    for name in placement:
        if name not in mesh:
            known = f"its axes are {', '.join(mesh)}" if mesh else "make one with mesh_dim_names before this line"
            raise ValueError(f"the script's DeviceMesh has no axis {name!r}: {known}")
    return [_parse_one(placement.get(name, "replicated"), size, ndim) for name, size in mesh.items()]


def _parse_one(text: object, size: int, ndim: int) -> AxisPlacement:
    found = PLACEMENT.fullmatch(text.replace(" ", "")) if isinstance(text, str) else None
    if found is None:
        raise ValueError(
            f'{text!r} is not a placement. Write "replicated", "sharded(DIM)", "partial", "partial(avg)", '
            '"partial(max)", "partial(min)" or "on(RANK)"'
        )
    kind = found[1] or found[2] or found[4] or found[6]
    index = int(found[3] or found[7] or 0)
    if kind == "sharded" and not -ndim <= index < ndim:
        raise ValueError(f"{text} names a dimension that a tensor with {ndim} dimensions does not have")
    if kind == "on" and index >= size:
        raise ValueError(f"{text} names a rank that a group of {size} ranks does not have")
    return AxisPlacement(size, kind, index % ndim if kind == "sharded" else index, found[5] or "sum")


def by_placement(tensors: Sequence[torch.Tensor | None], axes: list[AxisPlacement]) -> torch.Tensor:
    """`tensors` has an entry for each rank."""
    for axis in reversed(axes):
        tensors = [_along(tensors[i : i + axis.size], axis) for i in range(0, len(tensors), axis.size)]
    if tensors[0] is None:
        raise ValueError("the rank that this placement names did not reach the mark")
    return tensors[0]


def _along(group: Sequence[torch.Tensor | None], axis: AxisPlacement) -> torch.Tensor | None:
    held = [tensor for tensor in group if tensor is not None]
    if axis.kind == "on":
        return group[axis.index]
    if not held or axis.kind == "replicated":
        return held[0] if held else None
    return torch.cat(held, axis.index) if axis.kind == "sharded" else REDUCTIONS[axis.op](torch.stack(held), 0)


def positions(
    tensors: list[torch.Tensor], join: Callable[[list[torch.Tensor]], torch.Tensor], joined: torch.Tensor
) -> list[torch.Tensor] | None:
    """Where each rank's elements are in `joined`, or -1, if `join` only rearranges them."""
    sizes = [tensor.numel() for tensor in tensors]

    def shaped(flat: torch.Tensor) -> list[torch.Tensor]:
        return [part.view(tensor.shape) for part, tensor in zip(flat.split(sizes), tensors, strict=True)]

    sources = join(shaped(torch.arange(sum(sizes), dtype=torch.float64))).flatten()
    if not torch.equal(sources, sources.round().clamp(0, sum(sizes) - 1)) or len(sources.unique()) != len(sources):
        return None
    if not torch.equal(torch.cat([tensor.flatten() for tensor in tensors])[sources.long()], joined.flatten()):
        return None
    flat = torch.full([sum(sizes)], -1)
    flat[sources.long()] = torch.arange(len(sources))
    found = shaped(flat)
    # A rank that the join leaves out has to hold a copy of another's.
    for rank, own in enumerate(found):
        if own.numel() > 0 and own.max() < 0:
            originals = [each for each, t in zip(found, tensors, strict=True) if same(t, tensors[rank])]
            found[rank] = max(originals, key=lambda each: int(each.max()))
    return found


def same(a: Any, b: Any) -> bool:
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, str | bytes | int | float | None) and type(a) is type(b) and a == b


def distinct(items: Mapping[int, T]) -> dict[int, T]:
    """The first rank with each value."""
    kept: dict[int, T] = {}
    for rank, item in items.items():
        if not any(same(item, other) for other in kept.values()):
            kept[rank] = item
    return kept


def short_dims(block: torch.Tensor, shape: Sequence[int]) -> list[int]:
    return [dim for dim, size in enumerate(shape) if block.shape[dim] != size]


def tiled(blocks: list[torch.Tensor], shape: Sequence[int]) -> torch.Tensor | None:
    """Joins them along the dimensions in which they are too short. The first of those goes with the outer mesh axis."""
    if any(block.ndim != len(shape) for block in blocks):
        return None
    dims = sorted({dim for block in blocks for dim in short_dims(block, shape)})
    if not dims:
        return blocks[0] if len(blocks) == 1 else None
    if len(dims) > 1:
        count = -(-shape[dims[0]] // max(blocks[0].shape[dims[0]], 1))
        if count == 0 or len(blocks) % count != 0:
            return None
        size = len(blocks) // count
        rows = [
            tiled(blocks[i : i + size], [blocks[i].shape[d] if d == dims[0] else n for d, n in enumerate(shape)])
            for i in range(0, len(blocks), size)
        ]
        blocks = [row for row in rows if row is not None]
    return torch.cat(blocks, dims[0]) if sum(block.shape[dims[0]] for block in blocks) == shape[dims[0]] else None


def grown(every: list[torch.Tensor], unlike: list[torch.Tensor], shape: Sequence[int]) -> torch.Tensor | None:
    """One tensor of `shape`, from the blocks of all ranks, or from those that differ, or from as many as it takes."""
    for blocks in (every, unlike, *(every[:count] for count in range(2, len(every)))):
        if (joined := tiled(blocks, shape)) is not None:
            return joined
    return None


def rows(batches: list[Any]) -> Any:
    """Joins a DataLoader's batches, whatever holds their tensors."""
    first = batches[0]
    if any(type(batch) is not type(first) for batch in batches):
        raise CannotJoin
    if isinstance(first, torch.Tensor) and first.ndim > 0 and all(b.shape[1:] == first.shape[1:] for b in batches):
        return torch.cat(batches)
    if isinstance(first, MutableMapping) and all(batch.keys() == first.keys() for batch in batches):
        joined = copy.copy(first)
        joined.update({key: rows([batch[key] for batch in batches]) for key in first})
        return joined
    if isinstance(first, list | tuple) and all(isinstance(item, str | bytes) for item in first):
        return type(first)(item for batch in batches for item in batch)
    if isinstance(first, list | tuple) and all(len(batch) == len(first) for batch in batches):
        fields = [rows(list(column)) for column in zip(*batches, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else type(first)(fields)
    if first is None:
        return None
    raise CannotJoin
