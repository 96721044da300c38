"""One process of a run: it sets the recorder up, runs the script, and records how that ended."""

import ast
import faulthandler
import inspect
import os
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import torch
import torch.distributed as dist

from spmdrun.torch import _functions, _marks
from spmdrun.torch._recorder import checkpoints, emulation, launch, sites
from spmdrun.torch._recorder.calls import Calls
from spmdrun.torch._recorder.dispatch import RecordingMode
from spmdrun.torch._recorder.inputs import Inputs
from spmdrun.torch._recorder.loaders import Loaders
from spmdrun.torch._recorder.marks import Marks
from spmdrun.torch._recorder.recorder import Recorder, Request
from spmdrun.torch._recorder.steps import Steps


def run(request: Request, rank: int) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        output = os.open(request.path(rank, "output"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        faulthandler.enable()
        recorder = Recorder(request, rank)
        try:
            _record(recorder)
        except BaseException as error:
            _end_with_error(recorder, error)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _record(recorder: Recorder) -> NoReturn:
    request = recorder.request
    torch.set_num_threads(1)
    recorder.log.write("start", torch=str(torch.__version__))
    recorder.log.flush()
    job = launch.Launch(recorder)
    main, starts_processes = _prepare(request, recorder.rank, job)
    calls, inputs = Calls(recorder), Inputs(recorder)
    marks = _marks.listener = Marks(recorder, calls, inputs)
    steps = Steps(recorder, calls, inputs, marks)
    emulation_mode = emulation.install(recorder, calls, request.ranks if starts_processes else request.world_size)
    for part in (job, calls, steps, Loaders(recorder, inputs)):
        part.install()
    checkpoints.install(request)
    torch.nn.modules.module.register_module_forward_pre_hook(inputs.start_model)
    # Until a script starts its processes, it is one process.
    launch.seed(0 if starts_processes else recorder.rank)
    with emulation_mode, RecordingMode(recorder, calls, inputs):
        try:
            main()
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
    steps.end("finished")


def _prepare(request: Request, rank: int, job: launch.Launch) -> tuple[Callable[[], object], bool]:
    """Returns what runs the script, and whether the script starts its own processes."""
    sys.argv = [request.source, *request.arguments]
    path = os.path.abspath(request.source)
    if request.script.endswith(_functions.SUFFIX):

        def call() -> None:
            function = _functions.load(request.script)
            parameters = inspect.signature(function).parameters.values()
            count = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
            dist.init_process_group("gloo")
            job.is_preinitialized = True
            function(*(rank, request.world_size)[:count])

        return call, False
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    tree = ast.parse(Path(path).read_bytes(), path)
    starts_processes = launch.set_process_count(tree, request.world_size)
    code = compile(tree, path, "exec", dont_inherit=True)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = path
    return lambda: exec(code, vars(module)), starts_processes


def _end_with_error(recorder: Recorder, error: BaseException) -> NoReturn:
    frames = []
    entry = error.__traceback__
    while entry is not None:
        frames.append((entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    site = recorder.sites.of(reversed(frames)).index
    if isinstance(error, SyntaxError) and error.filename and error.lineno and os.path.isfile(error.filename):
        site = recorder.sites.at_line(error.filename, error.lineno)
    shown = traceback.TracebackException.from_exception(error)
    # What follows the recorder's wrappers is PyTorch's own code, which stays.
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(sites.OWN)]
    message = traceback.format_exception_only(error)[-1].strip()
    how = "exited" if isinstance(error, SystemExit) else "out_of_memory" if isinstance(error, MemoryError) else "raised"
    recorder.log.end(how, site=site, message=message, traceback="".join(shown.format()))
