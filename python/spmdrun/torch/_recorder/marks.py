"""What spmd.input and spmd.output do inside a check."""

from __future__ import annotations

import dataclasses
import functools

import torch
from torch.distributed.tensor import DTensor

from spmdrun.torch._marks import Join, Placement
from spmdrun.torch._recorder import dataflow, joins, precision
from spmdrun.torch._recorder.calls import Calls
from spmdrun.torch._recorder.dataflow import Value
from spmdrun.torch._recorder.inputs import Inputs
from spmdrun.torch._recorder.recorder import Recorder


class Marks:
    def __init__(self, recorder: Recorder, calls: Calls, inputs: Inputs) -> None:
        self._recorder = recorder
        self._calls = calls
        self._inputs = inputs
        # For each marked tensor, by its id: where each rank's elements are in it.
        self.positions: dict[int, dict[int, torch.Tensor]] = {}
        self._tensors: list[torch.Tensor] = []  # keeps those ids unique
        self.last_output_step = 0

    def input(self, tensor: torch.Tensor, placement: Placement | None, join: Join | None) -> None:
        recorder = self._recorder
        if not isinstance(tensor, torch.Tensor) or isinstance(tensor, DTensor):
            raise TypeError(f"spmd.input takes a plain tensor, and not a {type(tensor).__name__}")
        if (placement is None) == (join is None):
            raise TypeError('spmd.input needs either a placement, such as "sharded(0)", or join=FUNCTION')
        if tensor.grad_fn is not None:
            raise ValueError("spmd.input marks data or a parameter, and this tensor was computed from a parameter")
        location = recorder.locate()
        key = recorder.next_key("mark", None if recorder.request.has_own_reference else location.input_key)
        with recorder.paused(), torch.no_grad():
            axes = []
            if placement is not None and not recorder.request.is_reference:
                axes = joins.parse_placement(placement, recorder.mesh, recorder.request.ranks, tensor.ndim)
            value = Value([], is_trained=isinstance(tensor, torch.nn.Parameter))
            saved = self._inputs.exchange(key, (precision.widened(tensor).detach().clone(), axes))
            fields = {"how": "own", "is_used": True} if recorder.request.is_reference else {}
            if saved:
                tensors = {rank: each.data[0] for rank, each in saved.items()}
                by_placement = functools.partial(self._by_placement, list(tensors), next(iter(saved.values())).data[1])
                shape = tensor.shape
                self._hand_over(tensor, tensors, join or by_placement)
                text = placement if isinstance(placement, str | None) else str(dict(placement)).replace("'", "")
                fields |= {"how": "marked", "ranks": list(tensors), "mark": text, "is_resized": shape != tensor.shape}
            recorder.record(value, "input", key, location, tensor, origin="mark", **fields)
            dataflow.memory_of(tensor).is_external = False
            dataflow.write(tensor, value)

    def _by_placement(
        self, ranks: list[int], axes: list[joins.AxisPlacement], tensors: list[torch.Tensor]
    ) -> torch.Tensor:
        held = dict(zip(ranks, tensors, strict=True))
        return joins.by_placement([held.get(rank) for rank in range(self._recorder.request.ranks)], axes)

    def _hand_over(self, tensor: torch.Tensor, tensors: dict[int, torch.Tensor], join: Join) -> None:
        joined = join([each.clone() for each in tensors.values()])
        if not isinstance(joined, torch.Tensor):
            raise TypeError(f"the join function has to return a tensor, and returned a {type(joined).__name__}")
        joined = joined.to(tensor.dtype).clone(memory_format=torch.contiguous_format)
        self._inputs.marked.add(id(tensor))
        self._tensors.append(tensor)
        if tensor.requires_grad and (found := joins.positions(list(tensors.values()), join, joined)):
            self.positions[id(tensor)] = dict(zip(tensors, found, strict=True))
        # The script may ignore what the mark returns, so the tensor itself changes. Data may be a view of more data.
        if tensor.requires_grad and tensor.shape == joined.shape:
            tensor.copy_(joined)
        else:
            tensor.data = joined
        if isinstance(tensor, torch.nn.Parameter):
            dataflow.mark_parameter(tensor)

    def output(self, name: str, tensor: torch.Tensor, placement: Placement) -> None:
        recorder = self._recorder
        if not isinstance(name, str) or not isinstance(tensor, torch.Tensor):
            given = f"{type(name).__name__} and a {type(tensor).__name__}"
            raise TypeError(f"spmd.output takes a name and a tensor, and was given a {given}")
        axes = []
        if not recorder.request.is_reference:
            stated = "replicated" if isinstance(tensor, DTensor) else placement
            axes = joins.parse_placement(stated, recorder.mesh, recorder.request.ranks, tensor.ndim)
        location = recorder.locate()
        with recorder.paused():
            self._calls.check_use(dataflow.tensors_in(tensor) if type(tensor) is torch.Tensor else [], [])
        value = recorder.record_compared(name, recorder.next_key("output", name), location, tensor, "output")
        recorder.log.write("output", value=value, placement=[dataclasses.asdict(axis) for axis in axes])
        self.last_output_step = recorder.step
