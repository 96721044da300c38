"""The process that the command starts. It outlives all others, so that it can end them however the command ends."""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import sys
import traceback
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # the process has ended since it was listed
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def end_descendants() -> None:
    """A subreaper inherits the children of each process that it ends, even those in sessions of their own."""
    while pids := children():
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            os.waitpid(pid, 0)


def become_subreaper() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def main() -> None:
    folder = Path(sys.argv[1])
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")  # importing PyTorch makes this folder
    become_subreaper()
    server = os.fork()
    if server == 0:
        try:
            from spmdrun.torch._recorder.server import serve

            serve()
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    # Standard input closes when the command ends, for whatever reason. The server reads it, and this only watches it.
    watch = select.poll()
    watch.register(0, select.POLLHUP)
    while not watch.poll(20) and os.waitpid(server, os.WNOHANG)[0] == 0:
        pass
    end_descendants()
    shutil.rmtree(folder, ignore_errors=True)
