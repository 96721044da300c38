"""Keeps a script from replacing or deleting the user's checkpoints, and widens what it loads.

What it would write there goes to the temporary folder, where it can be read back under the same name. The ranks share
such copies. One device has its own, so that it never resumes from what the ranks saved.
"""

import builtins
import io
import os
import shutil
import stat
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from spmdrun.torch._recorder import precision
from spmdrun.torch._recorder.recorder import Request, wrap
from spmdrun.torch._recorder.sites import digest

STARTED = time.time()  # the server imports this before any script runs


class Copies:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._stat = os.stat

    def new(self, path: Any) -> Any:
        if not isinstance(path, str | os.PathLike):
            return path
        return str(self._request.path(0, f"saved.{digest(os.path.abspath(path))}{Path(path).suffix}"))

    def has(self, path: Any) -> bool:
        return isinstance(path, str | os.PathLike) and os.access(self.new(path), os.F_OK)

    def is_users(self, path: Any) -> bool:
        """Whether it is a file with contents, or a folder, from before the check."""
        if not isinstance(path, str | os.PathLike) or not os.access(path, os.F_OK):
            return False
        found = self._stat(path)
        if stat.S_ISDIR(found.st_mode):
            return any(each.is_file() and self.is_users(each) for each in Path(path).rglob("*"))
        return stat.S_ISREG(found.st_mode) and found.st_size > 0 and found.st_ctime < STARTED

    def to_read(self, path: Any) -> Any:
        return self.new(path) if self.has(path) else path

    def to_write(self, path: Any) -> Any:
        return self.new(path) if self.has(path) or self.is_users(path) else path


def install(request: Request) -> None:
    copies = Copies(request)

    # A new checkpoint is a copy too, or a real run might resume from two steps in f64.
    def save(original: Any, obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        original(obj, copies.new(f), *args, **kwargs)

    def load(original: Any, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        with precision.types_as_saved():
            loaded = original(copies.to_read(f), "cpu", *args, **kwargs)
        # In place, since a state dict has a class and metadata of its own.
        state = [*loaded.parameters(), *loaded.buffers()] if isinstance(loaded, torch.nn.Module) else loaded
        tree_map_only(torch.Tensor, lambda each: setattr(each, "data", precision.widened(each.data)), state)
        return loaded

    def unpickle(original: Any, *args: Any) -> Any:
        with precision.types_as_saved():
            tensor = original(*args)
        return precision.widened(tensor)

    def open_file(original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        return original(copies.to_write(file) if "w" in mode else copies.to_read(file), mode, *args, **kwargs)

    def rename(original: Any, src: Any, dst: Any, **kwargs: Any) -> None:
        if not os.path.isdir(src) and (copies.has(src) or copies.is_users(src) or copies.to_write(dst) != dst):
            shutil.copyfile(src, copies.new(dst))
            os.remove(src)
        else:
            original(src, dst, **kwargs)

    def remove(original: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        if copies.has(path) or not copies.is_users(path):
            original(copies.to_read(path), *args, **kwargs)

    def save_safetensors(original: Any, tensor_dict: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        original(tensor_dict, copies.to_write(filename), *args, **kwargs)

    wrap(torch, "save", save)
    wrap(torch, "load", load)
    wrap(torch._utils, "_rebuild_tensor", unpickle)
    for module in (builtins, io):
        wrap(module, "open", open_file)
    for name in ("rename", "replace"):
        wrap(os, name, rename)
    for module, name in ((os, "remove"), (os, "unlink"), (shutil, "rmtree")):
        wrap(module, name, remove)
    wrap(os, "stat", lambda original, path, **kwargs: original(copies.to_read(path), **kwargs))
    wrap(os, "chmod", lambda original, path, *args, **kwargs: original(copies.to_read(path), *args, **kwargs))
    if "safetensors.torch" in sys.modules:  # the server imports it, if it is installed
        wrap(sys.modules["safetensors.torch"], "serialize_file", save_safetensors)
