"""Marks: calls with which a script states what spmdrun cannot infer. They do nothing outside a check."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from torch import Tensor

# "sharded(0)", or a placement for each named axis of a DeviceMesh.
Placement = str | Mapping[str, str]
Join = Callable[[list["Tensor"]], "Tensor"]


class Listener(Protocol):
    def input(self, tensor: Tensor, placement: Placement | None, join: Join | None) -> None: ...
    def output(self, name: str, tensor: Tensor, placement: Placement) -> None: ...


listener: Listener | None = None  # the recorder sets it


def input(tensor: Tensor, placement: Placement | None = None, *, join: Join | None = None) -> Tensor:
    """Says how to join the ranks' tensors at this line for the single-device run, and returns `tensor`.

    Give either a placement, such as "sharded(0)", or a function that joins a list of the ranks' tensors.
    """
    if listener is not None:
        listener.input(tensor, placement, join)
    return tensor


def output(name: str, tensor: Tensor, placement: Placement = "replicated") -> Tensor:
    """Compares `tensor`, assembled as `placement` says, with the single-device result. Returns `tensor`."""
    if listener is not None:
        listener.output(name, tensor, placement)
    return tensor
