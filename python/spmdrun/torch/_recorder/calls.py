"""Records each collective and message, each wait for one, and each use of a tensor before that wait."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from spmdrun.torch._recorder import dataflow, gloo
from spmdrun.torch._recorder.dataflow import Value, tensors_in
from spmdrun.torch._recorder.recorder import Location, Recorder, wrap
from spmdrun.torch._recorder.signatures import Signature, signature_of

FLOAT_BYTES = 4  # the script's own types are gone, so traffic is counted in PyTorch's default one


@dataclass(eq=False)
class Call:
    index: int
    signature: Signature
    location: Location
    operands: list[Value] = field(default_factory=list)
    is_trained: bool = False
    is_hidden: bool = False  # the recorder made it
    work: Any = None  # kept, so that the script gets this very object, and so that gloo never drops the call
    complete: Callable[[], object] = lambda: None


def layout(tensor: torch.Tensor) -> dict[str, Any]:
    strides = [stride if size > 1 else 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    kind = "contiguous" if tensor.is_contiguous() else "permuted" if dataflow.is_dense(tensor) else "strided"
    return {"shape": list(tensor.shape), "strides": strides, "kind": kind}


class Calls:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._pending: list[Call] = []
        self._loopback = gloo.Loopback()
        self._delivered: set[Any] = set()  # the Work of each message that has been waited for
        self.count = 0

    def install(self) -> None:
        wrap(dist.Work, "wait", self._wait_for_work)
        wrap(dist.Work, "get_future", self._get_future)
        wrap(dist.Work, "is_completed", self._is_completed)
        wrap(c10d, "_new_process_group_helper", self._new_group)

    def dispatch(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = func._schema.name.partition("::")[2]
        if name == "wait_tensor":
            self.wait_for([call for call in self._pending if self._conflicts(call, [args[0]], [])])
            return func(*args, **kwargs)
        named = {each.name: value for each, value in zip(func._schema.arguments, args, strict=False)} | kwargs
        signature = signature_of(func.namespace, name, named)
        if signature is None:
            return func(*args, **kwargs)
        call = self._post(signature)
        if func.namespace != "c10d":
            self._wait_event(call, is_due=func.namespace == "_dtensor")
            result = func(*args, **kwargs)
            signature.outputs = tensors_in(result)
            for tensor in signature.outputs:
                dataflow.memory_of(tensor).is_external = False
            call.complete = lambda: [torch.ops._c10d_functional.wait_tensor(each) for each in signature.outputs]
            self._pending.append(call)
            if func.namespace == "_dtensor":
                self.wait_for([call])
            return result
        # DDP waits in C++, where the recorder cannot see it. Its calls are collectives, which may be waited for early.
        is_seen = signature.is_message or self._recorder.sites.here().caller == c10d.__file__
        is_blocking = not is_seen or gloo.blocks(name, signature) or signature.name == "barrier"
        self._wait_event(call, is_due=is_blocking)
        result = gloo.call(func, name, named, signature, self._loopback)
        boxed = result[-1] if isinstance(result, tuple) else result
        self._pending.append(call)
        if boxed is not None:
            call.work = dist.Work.unbox(boxed)
            call.complete = call.work.wait
        if is_blocking:
            self.wait_for([call])
        return result

    def _post(self, signature: Signature) -> Call:
        recorder = self._recorder
        # A group runs its collectives in order, and a barrier returns only after those before it.
        if not signature.is_message:
            self.wait_for(
                [
                    call
                    for call in self._pending
                    if call.signature.group is signature.group
                    and not call.signature.is_message
                    and (signature.name == "barrier" or self._conflicts(call, signature.inputs, signature.outputs))
                ]
            )
        call = Call(self.count, signature, recorder.locate(), is_hidden=recorder.is_paused)
        self.count += 1
        if not call.is_hidden:
            self.check_use(signature.inputs, signature.outputs)
            for operands in map(recorder.read, signature.inputs):
                call.operands += operands.values
                call.is_trained |= operands.is_trained
            dataflow.mark_live(call.operands)
        tensors = signature.inputs + signature.outputs
        is_float = bool(tensors) and tensors[0].is_floating_point()
        recorder.log.write(
            "call",
            name=signature.name,
            group=signature.group.group_name,
            members=dist.get_process_group_ranks(signature.group),
            site=call.location.site.index,
            step=recorder.step,
            is_backward=call.location.is_backward,
            is_hidden=call.is_hidden,
            root=signature.root,
            peer=signature.peer,
            tag=signature.tag,
            op=signature.op,
            sends=signature.sends,
            receives=signature.receives,
            dtype="float" if is_float else str(tensors[0].dtype).removeprefix("torch.") if tensors else None,
            element_bytes=FLOAT_BYTES if is_float else tensors[0].element_size() if tensors else None,
            layouts=[layout(tensor) for tensor in tensors] if signature.uses_raw_memory else None,
            operands=[value.index for value in call.operands if value.index is not None],
        )
        recorder.log.flush()
        return call

    def _wait_event(self, call: Call, is_due: bool = True) -> None:
        if is_due:
            self._recorder.log.write("wait", call=call.index, site=self._recorder.locate().site.index)
            self._recorder.log.flush()

    def wait_for(self, calls: list[Call], complete: Callable[[], Any] | None = None) -> Any:
        result = None
        for call in calls:
            self._wait_event(call)
            self._pending.remove(call)
            with self._recorder.paused():
                result = (complete or call.complete)()
                self._loopback.deliver(call.signature)
            if not call.is_hidden:
                self._record_results(call)
        return result

    def wait_for_all(self) -> None:
        self.wait_for(list(self._pending))

    def _record_results(self, call: Call) -> None:
        recorder = self._recorder
        for tensor in call.signature.outputs:
            value = Value(call.operands, call.is_trained or dataflow.memory_of(tensor).is_parameter)
            if recorder.is_detailed:
                key = recorder.next_key(call.location.key, call.signature.name, recorder.step)
                recorder.record(value, call.signature.name, key, call.location, tensor, call=call.index)
            dataflow.write(tensor, value)

    @staticmethod
    def _conflicts(call: Call, read: list[torch.Tensor], written: list[torch.Tensor]) -> bool:
        own = call.signature
        return any(dataflow.overlap(a, b) for a in own.outputs for b in read + written) or (
            own.is_in_place and any(dataflow.overlap(a, b) for a in own.inputs for b in written)
        )

    def check_use(self, read: list[torch.Tensor], written: list[torch.Tensor]) -> None:
        for call in self._pending:
            if self._conflicts(call, read, written):
                self._recorder.log.end("early_use", call=call.index, site=self._recorder.locate().site.index)

    def _calls_of(self, work: Any) -> list[Call]:
        return [call for call in self._pending if call.work is work]

    def _wait_for_work(self, original: Any, work: Any, *args: Any, **kwargs: Any) -> Any:
        calls = self._calls_of(work)
        # A second wait for a message times out on gloo, and does nothing on NCCL.
        if not calls and work in self._delivered:
            return True
        if not calls:
            return original(work, *args, **kwargs)
        if calls[0].signature.is_message:
            self._delivered.add(work)
        return self.wait_for(calls, lambda: original(work))

    def _get_future(self, original: Any, work: Any) -> Any:
        """Its callbacks then run on this thread, which is the one that is recorded."""
        if self._calls_of(work):
            work.wait()
        return original(work)

    def _is_completed(self, original: Any, work: Any) -> Any:
        """gloo completes a message only in wait(), so a loop that polls it would never end."""
        if any(call.signature.is_message for call in self._calls_of(work)) or original(work):
            return work.wait()
        return work in self._delivered

    def _new_group(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """The members of a new group wait for each other, and find each other by its name."""
        bound = inspect.signature(original).bind(*args, **kwargs)
        named = bound.arguments
        named.update(backend=dist.Backend("gloo"), backend_options=None, device_id=None, timeout=gloo.TIMEOUT)
        members = list(named["global_ranks_in_group"] or range(named["group_size"]))
        if self._recorder.rank in members:
            log, site = self._recorder.log, self._recorder.sites.here().index
            name = "new_group" if dist.is_initialized() else "init_process_group"
            log.write("call", name=name, group=named["group_name"], members=members, site=site, is_hidden=True)
            log.write("wait", call=self.count, site=site)
            log.flush()
            self.count += 1
        return original(*bound.args, **bound.kwargs)
