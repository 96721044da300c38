"""Runs on gloo the calls that NCCL takes and gloo does not."""

import datetime
from typing import Any

import torch
import torch.distributed as dist

from spmdrun.torch._recorder import dataflow
from spmdrun.torch._recorder.signatures import Signature

# The command finds hangs and keeps the time limit, so gloo must not give up first.
TIMEOUT = datetime.timedelta(days=7)


class Loopback:
    """Messages from a rank to itself, as a ring has at world size 1."""

    def __init__(self) -> None:
        self.sent: dict[int | None, list[torch.Tensor]] = {}  # by tag
        self.receiving: list[Signature] = []

    def deliver(self, recv: Signature) -> None:
        """Messages arrive in the order of their calls, whichever is waited for first."""
        while any(each is recv for each in self.receiving):
            first = next(i for i, each in enumerate(self.receiving) if each.tag == recv.tag)
            if not self.sent.get(recv.tag):
                raise RuntimeError("this rank waits for a message from itself, which it has not sent")
            target = self.receiving.pop(first).outputs[0]
            target.detach().copy_(self.sent[recv.tag].pop(0).view(target.shape))


def _is_uneven(call: Signature) -> bool:
    return call.name in ("all_gather", "reduce_scatter") and len({*call.sends, *call.receives}) > 1


def blocks(operator: str, call: Signature) -> bool:
    """Whether the call returns only once it has ended."""
    return operator == "alltoall_" or _is_uneven(call)


def _done(call: Signature) -> Any:
    future: torch.futures.Future[list[torch.Tensor]] = torch.futures.Future()
    future.set_result(call.outputs)
    return torch._C._distributed_c10d._create_work_from_future(future).boxed()


def _all_to_all(call: Signature, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    flat = torch.cat([tensor.detach().flatten() for tensor in inputs])
    received = flat.new_empty(sum(call.receives))
    call.group.alltoall_base(received, flat, call.receives, call.sends).wait()
    return list(received.split(call.receives))


def _memory(tensor: torch.Tensor) -> torch.Tensor:
    """A dense tensor's elements, in the order in which NCCL takes them."""
    return tensor.detach().as_strided([tensor.numel()], [1]) if dataflow.is_dense(tensor) else tensor


def call(func: Any, operator: str, named: dict[str, Any], call: Signature, loopback: Loopback) -> Any:
    if call.is_message and call.peer == dist.get_rank():
        if call.name == "send":
            loopback.sent.setdefault(call.tag, []).append(call.inputs[0].detach().clone())
        else:
            loopback.receiving.append(call)
        return _done(call)
    if blocks(operator, call):
        parts = _all_to_all(call, call.inputs * len(call.sends) if call.name == "all_gather" else call.inputs)
        if call.name == "reduce_scatter":
            combine = {"sum": torch.sum, "avg": torch.mean, "max": torch.amax, "min": torch.amin}
            parts = [combine[call.op or "sum"](torch.stack(parts), 0)]
        for output, part in zip(call.outputs, parts, strict=True):
            output.detach().copy_(part.view(output.shape))
        return named["output_tensors"], _done(call)
    if call.is_message:
        named = named | {"tensors": [_memory(tensor) for tensor in named["tensors"]]}
    # NCCL goes by the number of elements, so it also takes blocks that are stacked along a new dimension.
    if operator in ("_allgather_base_", "_reduce_scatter_base_") and named["output_tensor"].is_contiguous():
        flat = {key: named[key].detach().reshape(-1) for key in ("output_tensor", "input_tensor")}
        return named["output_tensor"], func(*(named | flat).values())[1]
    return func(*named.values())
