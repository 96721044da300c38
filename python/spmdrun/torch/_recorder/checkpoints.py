"""Keeps what a script saves with torch.save away from the user's own checkpoints, and widens what it loads."""

import os
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from spmdrun.torch._recorder import precision
from spmdrun.torch._recorder.recorder import Request, wrap
from spmdrun.torch._recorder.sites import digest


def install(request: Request) -> None:
    # The ranks share a folder. One device has its own, so that it never resumes from what the ranks saved.
    def private(path: Any) -> Path | None:
        if not isinstance(path, str | os.PathLike):
            return None
        return request.path(0, f"saved.{digest(os.path.abspath(path))}")

    def saved(path: Any) -> Path | None:
        copy = private(path)
        return copy if copy is not None and os.access(copy, os.F_OK) else None

    def save(original: Any, obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        original(obj, private(f) or f, *args, **kwargs)

    def load(original: Any, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        # Loading gives each storage the type that it was saved with, so no type may be rewritten meanwhile.
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            loaded = original(saved(f) or f, "cpu", *args, **kwargs)
            return precision.widened(loaded) if isinstance(loaded, torch.Tensor) else _widen_in_place(loaded)

    def rename(original: Any, src: Any, dst: Any, **kwargs: Any) -> None:
        original(saved(src), private(dst)) if saved(src) else original(src, dst, **kwargs)

    wrap(torch, "save", save)
    wrap(torch, "load", load)
    for name in ("rename", "replace"):
        wrap(os, name, rename)
    for name in ("stat", "remove", "unlink"):
        wrap(os, name, lambda original, path, **kwargs: original(saved(path) or path, **kwargs))


def _widen_in_place(loaded: Any) -> Any:
    """This keeps a state dict's own class and its metadata."""

    def widen(tensor: torch.Tensor) -> None:
        tensor.data = precision.widened(tensor.data)

    tree_map_only(torch.Tensor, widen, loaded)
    return loaded
