"""Saves the batches that the ranks' DataLoaders give, and hands them to the run on one device."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler, Subset, default_collate
from torch.utils.data.dataloader import _BaseDataLoaderIter

from spmdrun.torch._recorder import dataflow, joins
from spmdrun.torch._recorder.dataflow import Value
from spmdrun.torch._recorder.emulation import with_arguments
from spmdrun.torch._recorder.inputs import Inputs
from spmdrun.torch._recorder.recorder import Location, Recorder, wrap

# Worker processes would be outside the recording, and there is no GPU to pin memory for.
IN_ONE_PROCESS = {
    **dict.fromkeys(("num_workers", "timeout"), 0),
    **dict.fromkeys(("pin_memory", "persistent_workers"), False),
    **dict.fromkeys(("prefetch_factor", "multiprocessing_context"), None),
}


@dataclass
class Batch:
    pickled: bytes | None  # None if it cannot be pickled
    indices: list[Any]  # of its rows in the data set


def leaves(batch: Any) -> list[torch.Tensor]:
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, list | tuple):
        return [tensor for each in batch for tensor in leaves(each)]
    return dataflow.tensors_in(batch)


def copied(batch: Any) -> Any:
    """A pickled view would take its whole data set with it, and a copy is in f64."""
    if isinstance(batch, torch.Tensor):
        return batch.clone()
    if isinstance(batch, MutableMapping | list):
        for key in batch.keys() if isinstance(batch, MutableMapping) else range(len(batch)):
            batch[key] = copied(batch[key])
    return tuple(map(copied, batch)) if type(batch) is tuple else batch


class Loaders:
    def __init__(self, recorder: Recorder, inputs: Inputs) -> None:
        self._recorder = recorder
        self._inputs = inputs

    def install(self) -> None:
        with_arguments(DataLoader, "__init__", lambda named: named.update(IN_ONE_PROCESS))
        wrap(DataLoader, "__iter__", self._iter)
        wrap(DataLoader, "__len__", self._len)
        wrap(_BaseDataLoaderIter, "__next__", self._next)
        wrap(_BaseDataLoaderIter, "_next_index", self._next_index)

    def _key(self, location: Location, what: str) -> str:
        return self._recorder.next_key(what, None if self._recorder.request.has_own_reference else location.input_key)

    def _iter(self, original: Any, loader: DataLoader[Any]) -> Any:
        with self._recorder.paused():
            iterator = original(loader)
        iterator.spmdrun_sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
        iterator.spmdrun_rows = {}
        return iterator

    def _len(self, original: Any, loader: DataLoader[Any]) -> int:
        """One device gets as many batches as a rank does, and schedules are often made from that number."""
        length: int = original(loader)
        if self._recorder.is_paused:
            return length
        saved = self._inputs.exchange(self._key(self._recorder.locate(), "length"), length)
        return max((int(each.data) for each in saved.values()), default=length)

    @staticmethod
    def _next_index(original: Any, iterator: Any) -> Any:
        iterator.spmdrun_indices = original(iterator)
        return iterator.spmdrun_indices

    def _next(self, original: Any, iterator: Any) -> Any:
        recorder = self._recorder
        if recorder.is_paused:
            return original(iterator)
        location = recorder.locate()
        key = self._key(location, "batch")
        with recorder.paused():
            fields: dict[str, Any] = {}
            # A rank whose loader has no more batches keeps None.
            saved = {rank: each.data for rank, each in self._inputs.exchange(key, None).items()}
            batches = {rank: batch for rank, batch in saved.items() if batch is not None}
            if saved and not batches:
                raise StopIteration
            try:
                batch, fields = self._join(batches, iterator)
            except joins.CannotJoin:
                batch = copied(original(iterator))
                fields = {"how": "own", "is_used": True} if recorder.request.is_reference else {}
                self._inputs.exchange(key, self._saved(batch, iterator))
            for i, tensor in enumerate(leaves(batch)):
                value = Value([])
                recorder.record(value, "batch", f"{key}.{i}", location, tensor, origin="batch", **fields)
                dataflow.memory_of(tensor).is_external = False
                dataflow.write(tensor, value)
        return batch

    @staticmethod
    def _saved(batch: Any, iterator: Any) -> Batch:
        indices = getattr(iterator, "spmdrun_indices", None)
        saved = Batch(None, [each for each in indices if isinstance(each, int)] if isinstance(indices, list) else [])
        dataset = iterator._dataset
        while isinstance(dataset, Subset) and not isinstance(iterator.spmdrun_sampler, DistributedSampler):
            saved.indices, dataset = [int(dataset.indices[i]) for i in saved.indices], dataset.dataset
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            saved.pickled = pickle.dumps(batch)
        return saved

    def _join(self, saved: dict[int, Batch], iterator: Any) -> tuple[Any, dict[str, Any]]:
        if not saved:
            raise joins.CannotJoin
        batches = {rank: each.pickled and pickle.loads(each.pickled) for rank, each in saved.items()}
        is_pickled = all(each.pickled for each in saved.values())
        # The ranks of a tensor-parallel group read the same rows.
        unlike = joins.distinct({rank: (batch, saved[rank].indices) for rank, batch in batches.items()})
        if len(unlike) == 1 and is_pickled:
            return next(iter(batches.values())), {"how": "copied", "ranks": list(batches), "is_used": True}
        how = "concatenated" if iterator._collate_fn is default_collate else "guessed"
        fields = {"how": how, "ranks": list(unlike), "dims": [0], "is_used": True, "is_resized": True}
        try:
            joined = joins.rows([batches[rank] for rank in unlike] if is_pickled else [object()])
        except joins.CannotJoin:
            # Batches that are padded to their own longest row do not fit together, but their rows can be read again.
            if not isinstance(iterator.spmdrun_sampler, DistributedSampler):
                raise
            joined = copied(iterator._dataset_fetcher.fetch([i for rank in unlike for i in saved[rank].indices]))
            fields["how"] = "collated"
        return joined, fields | {"repeated_row": self._repeated_row(unlike, iterator)}

    @staticmethod
    def _repeated_row(batches: dict[int, tuple[Any, list[int]]], iterator: Any) -> int | None:
        """An index that two ranks have been given in this pass over the data."""
        sampler = iterator.spmdrun_sampler
        if getattr(sampler, "replacement", False):
            return None
        repeated = None
        for rank, (batch, indices) in batches.items():
            tensors = [tensor for tensor in leaves(batch) if tensor.shape[:1] == (len(indices),)]
            for i, index in enumerate(indices):
                row = [tensor[i] for tensor in tensors]
                owner, other = iterator.spmdrun_rows.setdefault(index, (rank, row))
                # With another sampler, each rank may have a data set of its own.
                if owner != rank and (isinstance(sampler, DistributedSampler) or (row and joins.same(row, other))):
                    repeated = index
        return repeated
