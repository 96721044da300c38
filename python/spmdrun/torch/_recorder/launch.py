"""Puts this process in the job, whether the script expects torchrun, mp.spawn or mp.Process to have started it."""

from __future__ import annotations

import ast
import inspect
import multiprocessing.process
import multiprocessing.queues
import os
import random
import re
import sys
import types
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import device_mesh

from spmdrun.torch._recorder import gloo
from spmdrun.torch._recorder.emulation import with_arguments
from spmdrun.torch._recorder.recorder import Recorder, wrap

WORLD_SIZE_NAME = re.compile(r"world.*|size|ws|n(um)?_?(procs|processes|gpus|ranks|devices|workers).*")
Scope = ast.Module | ast.FunctionDef


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _process_count(node: ast.AST) -> ast.expr | None:
    """The expression that says how many processes this node starts."""
    if isinstance(node, ast.Call) and _called(node) in ("spawn", "start_processes"):
        return next(iter([each.value for each in node.keywords if each.arg == "nprocs"] + node.args[2:3]), None)
    loop = node if isinstance(node, ast.For) else node.generators[0] if isinstance(node, ast.ListComp) else None
    if loop is not None and isinstance(loop.iter, ast.Call) and _called(loop.iter) == "range":
        return loop.iter.args[-1] if any(_called(each) == "Process" for each in ast.walk(node)) else None
    return None


class _ReplaceCount(ast.NodeTransformer):
    def __init__(self, count: ast.expr, value: int) -> None:
        self._count = ast.dump(count)
        self._name = count.id if isinstance(count, ast.Name) else None
        self._value = value

    def visit(self, node: ast.AST) -> Any:
        if ast.dump(node) == self._count if isinstance(node, ast.expr) else False:
            return ast.copy_location(ast.Constant(self._value), node)
        # An assertion that there are enough GPUs is about the real count.
        if isinstance(node, ast.Assert) or (isinstance(node, ast.FunctionDef) and _binds(node, self._name)):
            return node
        return self.generic_visit(node)


def _binds(function: ast.FunctionDef, name: str | None) -> bool:
    return any(
        (isinstance(node, ast.arg) and node.arg == name)
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        for node in ast.walk(function)
    )


def set_process_count(tree: ast.Module, world_size: int) -> bool:
    """Replaces the number of processes that the script starts, wherever it is used. Returns whether it starts any."""
    counts = [count for node in ast.walk(tree) if (count := _process_count(node)) is not None]
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for count in counts:
        name = count.id if isinstance(count, ast.Name) else None
        owners = [each for each in functions if _binds(each, name) and count in ast.walk(each)]
        if not isinstance(count, ast.Constant):
            _ReplaceCount(count, world_size).generic_visit(owners[-1] if owners else tree)
    return bool(counts)


def seed(rank: int) -> None:
    """A script that sets no seed gets other numbers on each rank, as it would in a job, but the same in each check."""
    number = 0x5EED + rank
    random.seed(number)
    torch.default_generator.manual_seed(number)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(number)


class Launch:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._rank = recorder.rank
        self._size = recorder.request.world_size
        self._backend = "gloo"  # the one that the script asked for
        self._groups = 0
        self._started = 0
        self._is_in_worker = False
        self._has_worked = False
        self.is_preinitialized = False

    def install(self) -> None:
        os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(self._rank)))
        os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(self._size)))
        os.environ.update(GROUP_RANK="0", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
        wrap(dist.distributed_c10d, "init_process_group", self._init_process_group)
        for module in (dist, device_mesh):
            vars(module)["init_process_group"] = dist.distributed_c10d.init_process_group
        # Another rank may still need this one's sockets, and then the command could not tell which of them was wrong.
        wrap(dist, "destroy_process_group", self._destroy_process_group)
        wrap(dist, "get_backend", self._get_backend)
        for name in ("spawn", "start_processes"):
            wrap(torch.multiprocessing, name, self._spawn)
        vars(sys.modules["torch.multiprocessing.spawn"])["spawn"] = torch.multiprocessing.spawn
        wrap(multiprocessing.process.BaseProcess, "start", self._start_process)
        for queue in (multiprocessing.queues.Queue, multiprocessing.queues.SimpleQueue):
            wrap(queue, "get", self._get_from_queue)
        with_arguments(device_mesh, "init_device_mesh", self._shrink_mesh)
        vars(dist)["init_device_mesh"] = vars(dist.tensor)["init_device_mesh"] = device_mesh.init_device_mesh
        wrap(device_mesh.DeviceMesh, "__init__", self._new_mesh)

    def _init_process_group(self, original: Any, *args: Any, **kwargs: Any) -> None:
        named = inspect.signature(original).bind(*args, **kwargs).arguments
        log = self._recorder.log
        self._backend = str(named.get("backend") or "nccl")
        self._recorder.sites.leave_callers_out()
        if named.get("world_size", -1) not in (-1, self._size):
            log.write("fixed_world_size", size=int(named["world_size"]), site=self._recorder.sites.here().index)
        if self.is_preinitialized:
            self.is_preinitialized = False
            return
        self._groups += 1
        store = dist.FileStore(str(self._recorder.request.path(self._groups, "store")), self._size)
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        original("gloo", store=store, rank=self._rank, world_size=self._size, timeout=gloo.TIMEOUT)

    def _get_backend(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        is_users = self._recorder.sites.is_users(sys._getframe(2).f_code.co_filename)
        return self._backend if is_users else original(*args, **kwargs)

    def _destroy_process_group(self, original: Any, group: Any = None) -> None:
        if group is None or group is dist.group.WORLD:
            self.is_preinitialized = dist.is_initialized()

    def _shrink_mesh(self, named: dict[str, Any]) -> None:
        named["device_type"] = "cpu"
        if self._size == 1:
            named["mesh_shape"] = (1,) * len(named["mesh_shape"])

    def _new_mesh(self, original: Any, mesh: Any, *args: Any, **kwargs: Any) -> None:
        with self._recorder.paused():
            original(mesh, *args, **kwargs)
            if mesh.mesh_dim_names and mesh.mesh.flatten().tolist() == list(range(self._size)):
                axes = dict(zip(mesh.mesh_dim_names, mesh.mesh.shape, strict=True))
                if len(axes) > len(self._recorder.mesh):
                    self._recorder.mesh = axes
                    self._recorder.log.write("mesh", names=list(axes), sizes=list(axes.values()))

    def _work(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], count: int | None) -> None:
        """A count that was written as a literal is still in the arguments, where only its name can show it."""
        bound = inspect.signature(function).bind(*args, **kwargs)
        for name, value in list(bound.arguments.items())[1:]:
            if type(value) is int and count in (None, value) and WORLD_SIZE_NAME.fullmatch(name):
                bound.arguments[name] = self._size
        seed(self._rank)
        self._is_in_worker = True
        function(*bound.args, **bound.kwargs)
        self._is_in_worker = False
        self._has_worked = True

    def _get_from_queue(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """The launcher would wait for ever for the other ranks' results, which are in their own processes."""
        if self._has_worked and not self._is_in_worker:
            sys.exit(0)
        return original(*args, **kwargs)

    def _spawn(self, original: Any, fn: Any, args: Any = (), nprocs: int = 1, *rest: Any, **kwargs: Any) -> Any:
        self._work(fn, (self._rank, *args), {}, nprocs)
        return types.SimpleNamespace(join=lambda *args, **kwargs: True)

    def _start_process(self, original: Any, process: Any) -> None:
        """The n-th process that the script's own launcher starts is rank n."""
        is_rank = self._recorder.sites.is_users(sys._getframe(2).f_code.co_filename) and process._target is not None
        if not is_rank or self._is_in_worker or (dist.is_initialized() and self._started == 0):
            original(process)
            return
        process._popen = types.SimpleNamespace(pid=os.getpid(), wait=lambda timeout=None: 0, poll=lambda: 0)
        self._started += 1
        if self._started == self._rank + 1:
            self._work(process._target, process._args, process._kwargs, None)
