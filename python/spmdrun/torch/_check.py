"""`spmdrun torch`, called from a test."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spmdrun.torch import _functions, _marks

if TYPE_CHECKING:
    from spmdrun import Result

Script = str | os.PathLike[str] | Callable[..., object]


def check(
    function_or_path: Script,
    ranks: int | Sequence[int] = 2,
    reference: Script | None = None,
    *,
    steps: int | None = None,
    args: Sequence[str] = (),
    python: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
) -> Result:
    """Runs a script or a function on `ranks` gloo ranks and then on one rank, and compares the two runs.

    A function takes no arguments, or the rank, or the rank and the world size. The default process group is ready when
    it is called. If `reference` is given, the single-device run uses it in place of `function_or_path`. `args` become
    the script's `sys.argv[1:]`.
    """
    from spmdrun._command import call

    if _marks.listener is not None:
        raise RuntimeError(
            "spmdrun.torch.check was called by the code that it is checking. Each rank imports the function's file, "
            'so call check in a test, or under `if __name__ == "__main__":`.'
        )
    if isinstance(args, str):
        raise TypeError('args is a list of words, such as ["--lr", "0.1"]')
    with tempfile.TemporaryDirectory(prefix="spmdrun-") as folder:

        def path_of(script: Script, name: str) -> str:
            if not callable(script):
                path = os.fspath(script)
                return f"./{path}" if path.startswith("-") else path
            return _functions.save(script, Path(folder, name))

        counts = [ranks] if isinstance(ranks, int) else ranks
        words = ["torch", path_of(function_or_path, "ranks"), f"--ranks={','.join(map(str, counts))}"]
        options = {
            "python": os.fspath(python or sys.executable),
            "reference": None if reference is None else path_of(reference, "reference"),
            "steps": steps,
            "timeout": timeout,
        }
        words += [f"--{name}={value}" for name, value in options.items() if value is not None]
        return call(words, trailing=[str(word) for word in args])
