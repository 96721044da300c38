"""Imports PyTorch once, which takes seconds, and forks the processes of each run that the command asks for."""

import importlib
import importlib.util
import os
import select
import sys
from pathlib import Path

from spmdrun.torch._recorder import process, supervisor
from spmdrun.torch._recorder.recorder import Request

# Optimizers, DDP and FSDP import these when they are first used.
PRELOADED = ("torch._dynamo", "torch.distributed.fsdp", "torch.distributed.tensor.parallel")


def start(request: Request) -> dict[int, Path]:
    """Returns each process, with the file that is to tell the command of its death."""
    started = {}
    for rank in range(request.world_size):
        pid = os.fork()
        if pid == 0:
            process.run(request, rank)
        started[pid] = request.path(rank, "exit")
    return started


def serve() -> None:
    for name in PRELOADED:
        importlib.import_module(name)
    if importlib.util.find_spec("safetensors") is not None:
        importlib.import_module("safetensors.torch")
    supervisor.become_subreaper()
    running: dict[int, Path] = {}
    with open(0, "rb", buffering=0, closefd=False) as requests:
        while True:
            if select.select([requests], [], [], 0.02)[0]:
                line = requests.readline()
                supervisor.end_descendants()
                if not line:
                    return
                running = start(Request.parse(sys.argv[1:], line.decode()))
            for pid, path in list(running.items()):
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    del running[pid]
                    path.write_text(f"{os.waitstatus_to_exitcode(status)}\n")
