"""The state that the parts of the recorder share, and the recording of a value."""

from __future__ import annotations

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from spmdrun.torch._recorder import dataflow
from spmdrun.torch._recorder.dataflow import Value
from spmdrun.torch._recorder.log import Log
from spmdrun.torch._recorder.sites import Site, Sites, digest


@dataclass(frozen=True)
class Request:
    """One run, as the command asks for it."""

    folder: str
    script: str
    source: str  # the script, or the file that a saved function is from
    arguments: list[str]
    ranks: int
    is_reference: bool  # the run at world size 1, which follows that of the ranks
    has_own_reference: bool
    steps: int  # that are compared
    further_steps: int  # after those, in which only calls and marks are recorded
    max_bytes: int
    max_events: int

    @staticmethod
    def parse(argv: list[str], line: str) -> Request:
        """The command line has what all runs share, and each run's line has the rest: see session.cc."""
        folder, count, *rest = argv
        files, arguments = rest[: 2 * int(count)], rest[2 * int(count) :]
        run, index, ranks, is_reference, *limits = map(int, line.split())
        *scripts, reference = zip(files[::2], files[1::2], strict=True)
        script, source = reference if is_reference and reference[0] else scripts[index]
        folder = os.path.join(folder, str(run))
        return Request(folder, script, source, arguments, ranks, bool(is_reference), bool(reference[0]), *limits)

    @property
    def world_size(self) -> int:
        return 1 if self.is_reference else self.ranks

    @property
    def name(self) -> str:
        return "reference" if self.is_reference else "ranks"

    def path(self, rank: int, kind: str, name: str | None = None) -> Path:
        return Path(self.folder, f"{name or self.name}.{rank}.{kind}")


@dataclass(frozen=True)
class Location:
    site: Site
    key: str
    is_backward: bool = False
    is_plumbing: bool = False

    @property
    def input_key(self) -> str:
        return self.key if self.is_backward else self.site.key


@dataclass
class Operands:
    values: list[Value] = field(default_factory=list)
    is_trained: bool = False
    has_part: bool = False


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function by one that calls `wrapper` with the original, and then the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original, updated=())
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, replacement)


class Recorder:
    def __init__(self, request: Request, rank: int) -> None:
        self.request = request
        self.rank = rank
        self.log = Log(
            request.path(rank, "events"), request.path(rank, "tensors"), request.max_bytes, request.max_events
        )
        self.sites = Sites(self.log, request.source, shares_callers=not request.has_own_reference)
        self.mesh: dict[str, int] = {}  # of the DeviceMesh over all ranks, if its axes have names
        self.step = 0  # how many optimizer steps have ended
        self.is_detailed = True  # whether intermediate values are recorded
        self.is_in_optimizer = False
        self.is_paused = False  # the recorder's own operations are running, or a DataLoader's
        self._forward: dict[int, Location] = {}  # by the sequence number of its autograd node
        self._occurrences: Counter[str] = Counter()
        self._values = 0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = was_paused

    def whole(self, tensor: torch.Tensor) -> torch.Tensor:
        """Of a DTensor, this gathers the shards, so every rank of its mesh has to ask."""
        with self.paused(), torch.no_grad():
            return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach().clone()

    def next_key(self, *parts: object) -> str:
        """The same in each process for the same parts and the same occurrence of them."""
        key = digest(*parts)
        self._occurrences[key] += 1
        return f"{key}.{self._occurrences[key]}"

    def locate(self) -> Location:
        site = self.sites.here()
        node = torch._C._current_autograd_node()
        if node is None:
            # DDP and FSDP finish in a callback of the engine, which has no node.
            is_backward = torch._C._current_graph_task_id() != -1
            return Location(site, site.operator_key, is_backward, site.is_plumbing or site.is_from_engine)
        forward = self._forward.get(node._sequence_nr())
        # Only AccumulateGrad has no forward operation. DDP's reducer runs under it.
        if forward is None or site.is_data_parallel:
            return Location(site, site.operator_key, is_backward=True, is_plumbing=site.is_from_engine)
        shown = forward.site if site.is_from_engine else site
        return Location(shown, digest(site.operator_key, forward.key), is_backward=True, is_plumbing=site.is_plumbing)

    def note_autograd_node(self) -> None:
        """Autograd makes an operation's node just before the operation runs."""
        number = torch._C._autograd._get_sequence_nr() - 1
        if number not in self._forward:
            self._forward[number] = self.locate()

    def read(self, tensor: torch.Tensor) -> Operands:
        memory = dataflow.memory_of(tensor)
        values = dataflow.writers(tensor)
        is_trained = memory.is_parameter or tensor.requires_grad
        if memory.is_external and tensor.numel() > 0 and (not values or self._has_gap(tensor)):
            location = self.locate()
            key = self.next_key(location.key, "external")
            value = Value(values, is_trained=is_trained)
            self.record(value, "data", key, location, tensor, origin="external", site=memory.origin)
            dataflow.write(tensor, value)
            values = [value]
        is_trained = is_trained or any(value.is_trained for value in values)
        return Operands(values, is_trained, dataflow.is_part(tensor))

    @staticmethod
    def _has_gap(tensor: torch.Tensor) -> bool:
        start, end = dataflow.byte_range(tensor)
        writes = dataflow.memory_of(tensor).writes
        return sum(max(0, min(end, last) - max(start, first)) for first, last, _ in writes) < end - start

    def record(
        self, value: Value, name: str, key: str, location: Location, tensor: torch.Tensor | None, **fields: Any
    ) -> None:
        value.index = self._values
        self._values += 1
        if fields.get("site") is None:
            fields["site"] = location.site.index
        with self.paused():
            data = None if tensor is None else self.log.tensor(tensor)
        # A value of a later step has no record, so its own operands stand for it.
        unrecorded = dataflow.ancestors(value.operands, lambda each: each.index is None)
        operands = [*value.operands, *(operand for each in unrecorded for operand in each.operands)]
        self.log.write(
            "value",
            name=name,
            key=key,
            step=self.step,
            operands=sorted({operand.index for operand in operands if operand.index is not None}),
            tensor=data,
            is_trained=value.is_trained,
            is_backward=location.is_backward,
            is_plumbing=location.is_plumbing,
            **fields,
        )

    def record_compared(self, name: str, key: str, location: Location, tensor: torch.Tensor, role: str) -> int | None:
        """Returns the value's index."""
        with self.paused():
            whole = self.whole(tensor)  # this also waits for a functional collective
            own = dataflow.local(tensor)
            operands = self.read(own) if dataflow.has_memory(own) else Operands()
            value = Value(operands.values, operands.is_trained)
            dataflow.mark_live([value])
            self.record(value, name, key, location, whole, role=role)
        return value.index
