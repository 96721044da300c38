"""Runs sharded tensor programs rank by rank, and verifies them against one device.

Importing this needs only the standard library. NumPy, safetensors and the executable are first needed by a call.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from spmdrun._magic import load_ipython_extension
from spmdrun._programs import check, plan, run
from spmdrun._programs import ipython_shell as _ipython_shell
from spmdrun._result import Result, VerdictError

__all__ = ["Result", "VerdictError", "check", "load_ipython_extension", "plan", "run"]

if TYPE_CHECKING:
    import spmdrun.torch as torch  # noqa: F401
else:

    def __getattr__(name: str) -> ModuleType:
        if name == "torch":
            return importlib.import_module("spmdrun.torch")
        raise AttributeError(f"module 'spmdrun' has no attribute {name!r}")


if _shell := _ipython_shell():
    load_ipython_extension(_shell)
