"""What each of PyTorch's communication operators reads, writes, sends and receives."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from spmdrun.torch._recorder.dataflow import tensors_in

NAMESPACES = ("c10d", "_c10d_functional", "_dtensor")
# The first of these that an operator's name has, without its underscores, is its name in torch.distributed.
NAMES = (
    *("all_reduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast", "reduce", "gather", "scatter"),
    *("barrier", "send", "recv"),
)
# gloo hands these the tensors' memory as it is. The others copy from and to contiguous buffers.
RAW_MEMORY = (
    *("allreduce_", "reduce_", "broadcast_", "scatter_", "reduce_scatter_", "alltoall_base_"),
    *("send", "recv_", "recv_any_source_"),
)
ANY_SOURCE = -1


@dataclass
class Signature:
    name: str
    group: dist.ProcessGroup
    inputs: list[torch.Tensor]
    outputs: list[torch.Tensor]
    is_in_place: bool  # it goes on reading its inputs after the call, unlike a functional collective
    uses_raw_memory: bool
    # Elements, for each member of the group.
    sends: list[int] = field(default_factory=list)
    receives: list[int] = field(default_factory=list)
    op: str | None = None
    root: int | None = None  # this and `peer` are ranks of the whole job
    peer: int | None = None
    tag: int | None = None

    @property
    def is_message(self) -> bool:
        return self.name in ("send", "recv")


def _group(named: dict[str, Any]) -> dist.ProcessGroup:
    group = named.get("process_group", named.get("group_name"))
    if isinstance(group, str):
        return c10d._resolve_process_group(group)
    return group if isinstance(group, dist.ProcessGroup) else dist.ProcessGroup.unbox(group)


def _reduce_op(op: Any) -> str | None:
    if op is None or isinstance(op, str):
        return op
    return str(dist.ReduceOp.RedOpType(op.op()).name).lower()


def _elements(tensors: list[torch.Tensor]) -> int:
    return sum(tensor.numel() for tensor in tensors)


def _blocks(tensors: list[torch.Tensor], size: int, rows: list[int] | None = None) -> list[int]:
    """The elements for each member, of a list with a tensor for each, or of tensors that are split among them."""
    if rows:
        return [count * math.prod(tensors[0].shape[1:]) for count in rows]
    return [tensor.numel() for tensor in tensors] if len(tensors) == size else [_elements(tensors) // size] * size


def signature_of(namespace: str, operator: str, named: dict[str, Any]) -> Signature | None:
    name = next((each for each in NAMES if each.replace("_", "") in operator.replace("_", "")), None)
    if name is None:
        return None
    group = _group(named)
    members = dist.get_process_group_ranks(group)
    size, own = len(members), group.rank()
    is_c10d = namespace == "c10d"
    inputs = tensors_in([value for key, value in named.items() if key.startswith(("input", "tensor"))])
    outputs = tensors_in([value for key, value in named.items() if key.startswith("output")])
    call = Signature(name, group, inputs, outputs, is_c10d, uses_raw_memory=is_c10d and operator in RAW_MEMORY)
    call.op = _reduce_op(named.get("reduce_op"))
    other = named.get("root_rank", named.get("src", named.get("dst", ANY_SOURCE)))
    count = _elements(inputs)
    with_other = [count if member == other else 0 for member in range(size)]
    if name == "barrier":
        call.inputs = []
    elif name == "all_reduce":
        call.sends = call.receives = [count] * size
        call.outputs = inputs if is_c10d else []
    elif name == "all_gather":
        call.sends = [count] * size
        call.receives = _blocks(outputs, size) if outputs and "coalesced" not in operator else call.sends
    elif name == "reduce_scatter":
        call.sends = [count // size] * size if "coalesced" in operator else _blocks(inputs, size)
        call.receives = [_elements(outputs) if outputs else count // size] * size
    elif name == "all_to_all":
        call.sends = _blocks(inputs, size, named.get("input_split_sizes"))
        call.receives = _blocks(outputs or inputs, size, named.get("output_split_sizes"))
    elif call.is_message:
        call.peer, call.tag = ANY_SOURCE if other == ANY_SOURCE else members[other], named["tag"]
        call.sends, call.receives = ([count], []) if name == "send" else ([], [count])
        call.inputs, call.outputs = (inputs, []) if name == "send" else ([], inputs)
    else:
        call.root = members[other]
        if name == "broadcast":
            call.sends, call.receives = [count] * size if own == other else [], with_other
            call.inputs, call.outputs = inputs if own == other else [], inputs
        elif name == "reduce":
            call.sends, call.receives = with_other, [count] * size if own == other else []
            call.outputs = inputs
        elif name == "gather":
            call.sends, call.receives = with_other, _blocks(outputs, size) if own == other else []
        else:
            call.sends = _blocks(inputs, size) if own == other else []
            call.receives = [_elements(outputs) if member == other else 0 for member in range(size)]
    return call
