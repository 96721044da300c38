"""Runs sharded tensor programs rank by rank, and verifies them against one device.

Importing this needs only the standard library. NumPy, safetensors and the executable are first needed by a call.
"""

import importlib
from types import ModuleType

from spmdrun._result import Result, VerdictError

__all__ = ["Result", "VerdictError"]


def __getattr__(name: str) -> ModuleType:
    if name == "torch":
        return importlib.import_module("spmdrun.torch")
    raise AttributeError(f"module 'spmdrun' has no attribute {name!r}")
