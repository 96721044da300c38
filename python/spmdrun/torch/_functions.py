"""Hands a function to the recorder's processes. Unlike pickle, this takes one that is defined inside a test."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import io
import marshal
import os
import pickle
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The command takes a file with this ending for a saved function. Its first line is the path of the function's source.
SUFFIX = ".spmdrun-function"
# As in multiprocessing, the main module gets another name, so that its guarded code does not run again.
MAIN_NAME = "__checked_main__"


def _module(name: str, path: str) -> types.ModuleType:
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            return importlib.import_module(name)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _attribute(module: types.ModuleType, path: str) -> object:
    return functools.reduce(getattr, path.split("."), module)


def _function(code: bytes, module: types.ModuleType, cells: int) -> types.FunctionType:
    return types.FunctionType(marshal.loads(code), vars(module), closure=tuple(types.CellType() for _ in range(cells)))


def _fill(function: types.FunctionType, state: tuple[Any, Any, list[object]]) -> None:
    function.__defaults__, function.__kwdefaults__, contents = state
    for cell, value in zip(function.__closure__ or (), contents, strict=True):
        cell.cell_contents = value


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.ModuleType):
            # A test's module may have been imported by its path, and so cannot be found by its name.
            if value.__name__ == "__main__" or value is self.home:
                name = MAIN_NAME if value.__name__ == "__main__" else value.__name__
                return _module, (name, value.__file__)
            return importlib.import_module, (value.__name__,)
        if not isinstance(value, types.FunctionType | type) or value.__module__ == __name__:
            return NotImplemented
        if "<" not in value.__qualname__:
            is_at_home = value.__module__ in ("__main__", self.home.__name__)
            return (_attribute, (sys.modules[value.__module__], value.__qualname__)) if is_at_home else NotImplemented
        if isinstance(value, type):
            return NotImplemented
        contents = [cell.cell_contents for cell in value.__closure__ or ()]
        arguments = marshal.dumps(value.__code__), sys.modules[value.__globals__["__name__"]], len(contents)
        return _function, arguments, (value.__defaults__, value.__kwdefaults__, contents), None, None, _fill

    home: types.ModuleType


def save(function: Callable[..., object], stem: Path) -> str:
    """Returns the path of the file that it writes."""
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    home = inspect.getmodule(inner)
    source = getattr(home, "__file__", None)
    if home is None or source is None or not os.path.isfile(source):
        raise ValueError(
            "Each rank imports the function from its file, and this function has no file. In a notebook, save the "
            "code with %%writefile, and pass that file's path."
        )
    data = io.BytesIO()
    data.write(os.fsencode(source) + b"\n")
    pickle.dump(sys.path, data)
    pickler = _Pickler(data)
    pickler.home = home
    try:
        pickler.dump(function)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"The function uses something from the code around it that cannot be sent to the ranks: {error}. Define "
            "that inside the function, or at the top level of its file."
        ) from error
    path = stem.with_suffix(SUFFIX)
    path.write_bytes(data.getvalue())
    return str(path)


def load(path: str) -> Callable[..., object]:
    with open(path, "rb") as file:
        file.readline()
        sys.path += [entry for entry in pickle.load(file) if entry not in sys.path]
        function: Callable[..., object] = pickle.load(file)
    return function
