"""Finds the executable, and calls it in a subprocess."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from spmdrun._result import Result


def executable() -> Path:
    """Returns the executable in the wheel, or the one that Bazel built if this module is in a checkout."""
    package = Path(__file__).resolve().parent
    places = (package / "bin/spmdrun", package.parent.parent / "bazel-bin/spmdrun")
    for place in places:
        if place.is_file():
            return place
    raise FileNotFoundError(
        f"the spmdrun executable is neither at {places[0]} nor at {places[1]}. "
        "Install the spmdrun wheel, or run `tools/build/bazel build //:spmdrun` in the checkout."
    )


def call(arguments: Sequence[str], *, trailing: Sequence[str] = (), stdin: str = "") -> Result:
    """Runs `spmdrun ARGUMENTS --json FILE [-- TRAILING]`. The result has no outputs and no page."""
    with tempfile.TemporaryDirectory(prefix="spmdrun-") as folder:
        path = Path(folder, "report.json")
        command = [str(executable()), *arguments, "--json", str(path), *(("--", *trailing) if trailing else ())]
        status, text = _communicate(command, stdin)
        result = Result(json.loads(path.read_bytes()), text) if path.exists() else None
    # A report that passes does not count if the process then crashed.
    if result is None or (result and status != 0):
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        raise RuntimeError(f"spmdrun {ending} before it gave a verdict\n{text}".rstrip())
    return result


def _communicate(command: Sequence[str], stdin: str) -> tuple[int, str]:
    # Under torchrun, mpirun or srun, the executable would otherwise take itself for one rank of the caller's job.
    environment = {**os.environ, "SPMDRUN_LAUNCHER": "none"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
    ) as process:
        try:
            output, _ = process.communicate(stdin.encode())
        except BaseException:
            # subprocess.run would send SIGKILL, which gives the executable no chance to end its own children.
            process.terminate()
            process.wait()
            raise
    return process.returncode, output.decode(errors="replace")
