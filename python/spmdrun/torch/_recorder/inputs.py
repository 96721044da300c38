"""Saves the ranks' random draws and initial weights, and hands them to the run on one device."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import Any

import torch

from spmdrun.torch._recorder import dataflow, joins
from spmdrun.torch._recorder.dataflow import Value
from spmdrun.torch._recorder.recorder import Location, Recorder


@dataclass
class Saved:
    data: Any
    is_live: bool = True
    initializes: bool = False


@dataclass
class Joined:
    tensor: torch.Tensor
    how: str  # as interpreter/script/recording.h lists them
    ranks: list[int]
    dims: list[int] | None = None


class Inputs:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._own: dict[str, tuple[Any, Value | None]] = {}
        self._of_ranks: list[dict[str, Saved]] = []
        self._seen: dict[int, object] = {}  # modules and parameters, by their ids
        self.marked: set[int] = set()  # the ids of tensors that the script has joined itself
        request = recorder.request
        for rank in range(request.ranks if request.is_reference else 0):
            self._of_ranks.append(pickle.loads(request.path(rank, "inputs", "ranks").read_bytes()))

    def exchange(self, key: str, data: Any, value: Value | None = None) -> dict[int, Saved]:
        """On a rank, this keeps `data`. On one device, it returns what each rank that came here kept."""
        if not self._recorder.request.is_reference:
            self._own[key] = data, value
        return {rank: saved[key] for rank, saved in enumerate(self._of_ranks) if key in saved}

    def save(self) -> None:
        saved = {
            key: Saved(data) if value is None else Saved(data, value.is_live, value.initializes)
            for key, (data, value) in self._own.items()
        }
        self._recorder.request.path(self._recorder.rank, "inputs").write_bytes(pickle.dumps(saved))

    @staticmethod
    def stream_of(generator: torch.Generator | None) -> bytes:
        """Tells draws with different seeds apart, even where a few labels come out the same by chance."""
        state = (generator or torch.default_generator).get_state()
        return str(hash(tuple(state.view(torch.int64).tolist()))).encode()

    def draw(
        self, value: Value, name: str, location: Location, tensor: torch.Tensor, stream: object, is_sized: bool
    ) -> torch.Tensor:
        """Returns the tensor that the script gets. With `is_sized`, that may have another shape."""
        recorder = self._recorder
        key = recorder.next_key(location.input_key, name)
        saved = self.exchange(key, (tensor.detach().clone(), stream), value)
        fields: dict[str, Any] = {}
        if recorder.request.is_reference:
            joined = self._join_draws(saved, tensor, is_sized)
            if name == "randperm" and joined.how == "concatenated":
                # Each rank shuffles its own rows, which come after those of the ranks before it.
                sizes = torch.tensor([len(saved[rank].data[0]) for rank in joined.ranks])
                joined.tensor += (sizes.cumsum(0) - sizes).repeat_interleave(sizes)[: len(tensor)]
            if joined.tensor.shape == tensor.shape:
                tensor.detach().copy_(joined.tensor)
            else:
                fields["is_resized"] = True
                tensor = joined.tensor.clone()
            value.is_arbitrary = joined.how != "copied"
            fields |= {"how": joined.how, "ranks": joined.ranks, "dims": joined.dims}
            fields["initializes"] = value.initializes or any(each.initializes for each in saved.values())
            fields["is_used"] = any(each.is_live for each in saved.values())
        recorder.record(value, name, key, location, tensor, origin="draw", **fields)
        return tensor

    @staticmethod
    def _join_draws(saved: dict[int, Saved], own: torch.Tensor, is_sized: bool) -> Joined:
        # A draw that a broadcast overwrites has no effect.
        used = {rank: each for rank, each in saved.items() if each.is_live} or dict(list(saved.items())[:1])
        if not used:
            return Joined(own, "own", [])
        tensors = {rank: each.data[0] for rank, each in used.items()}
        unlike = {rank: tensors[rank] for rank in joins.distinct({rank: each.data for rank, each in used.items()})}
        rank, first = next(iter(tensors.items()))
        is_data = is_sized and own.numel() > 1 and not any(each.initializes for each in used.values())
        if any(tensor.shape != own.shape for tensor in tensors.values()):
            joined = joins.grown(list(tensors.values()), list(unlike.values()), own.shape)
            if joined is not None:
                dims = sorted({dim for tensor in tensors.values() for dim in joins.short_dims(tensor, own.shape)})
                return Joined(joined, "concatenated", list(tensors), dims)
        if len(unlike) == 1 and (first.shape == own.shape or (is_sized and first.numel() > own.numel())):
            return Joined(first, "copied", list(tensors))
        if is_data and len(unlike) > 1 and all(each.shape[1:] == own.shape[1:] for each in unlike.values()):
            return Joined(torch.cat(list(unlike.values())), "guessed", list(unlike), [0])
        return Joined(first, "first", [rank]) if first.shape == own.shape else Joined(own, "own", [])

    def start_model(self, model: torch.nn.Module, args: object) -> None:
        """Hands over weights that were drawn shard by shard, as they are when the model is first called.

        Their draws are not enough: a shard may be scaled by its own size, or cut from a draw of each rank's own.
        """
        recorder = self._recorder
        if recorder.is_paused or id(model) in self._seen:
            return
        self._seen.update((id(module), module) for module in model.modules())
        location = recorder.locate()
        for name, parameter in model.named_parameters():
            if id(parameter) in self._seen or torch.nn.parameter.is_lazy(parameter) or parameter.is_meta:
                continue
            self._seen[id(parameter)] = parameter
            own = recorder.whole(parameter)
            key = recorder.next_key("weights", name)
            with recorder.paused():
                tensors = {rank: each.data for rank, each in self.exchange(key, own).items()}
                if tensors and id(parameter) not in self.marked:
                    self._join_weights(parameter, own, tensors, key, location)

    def _join_weights(
        self, parameter: torch.Tensor, own: torch.Tensor, tensors: dict[int, torch.Tensor], key: str, location: Location
    ) -> None:
        storage = dataflow.local(parameter).detach()
        if not any(each.is_arbitrary for each in dataflow.ancestors(dataflow.writers(storage), lambda _: True)):
            return
        unlike = list(joins.distinct(tensors).values())
        joined = joins.grown(list(tensors.values()), unlike, own.shape)
        if joined is None or storage.shape != own.shape or bool(torch.isin(joined, own).all()):
            return
        storage.copy_(joined)
        value = Value([], is_trained=True)
        how = "copied" if len(unlike) == 1 and unlike[0].shape == own.shape else "concatenated"
        dims = joins.short_dims(unlike[0], own.shape)
        fields = {"how": how, "ranks": list(tensors), "dims": dims, "initializes": True, "is_used": True}
        self._recorder.record(value, "weights", key, location, storage, origin="weights", **fields)
        dataflow.write(storage, value)
