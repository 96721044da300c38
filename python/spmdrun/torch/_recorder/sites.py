"""Where in the user's code an operation happens, and a key that is the same there in every process."""

import hashlib
import itertools
import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from types import CodeType, FrameType

import torch

from spmdrun.torch._recorder.log import Log

TORCH = os.path.dirname(torch.__file__) + os.sep
OWN = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (TORCH, sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
)
# Frames in these files only pass a call on.
WRAPPERS = tuple(TORCH + name for name in ("_ops.py", "_compile.py", "_dynamo", "overrides.py", "_tensor.py", "utils"))
COLLECTIVES = tuple(TORCH + "distributed/" + name for name in ("distributed_c10d", "c10d_logger", "_functional_coll"))
# What these compute is PyTorch's own packing, padding and cutting of tensors.
DATA_PARALLEL = tuple(TORCH + name for name in ("distributed/fsdp", "distributed/utils.py", "nn/parallel"))
REDISTRIBUTION = tuple(
    TORCH + "distributed/tensor/" + name for name in ("_api", "_collective_utils", "_redistribute", "placement_types")
)
ENGINE = "_engine_run_backward"

Frames = list[tuple[CodeType, int]]  # each with the offset of its current instruction, and the innermost first


@dataclass(frozen=True)
class Site:
    index: int  # in the recording
    key: str  # of the user's frames alone, since tqdm or DDP may stand between them in only some processes
    operator_key: str  # also of the library's line that makes the call
    caller: str  # the file of the innermost frame that is no wrapper
    is_data_parallel: bool  # DDP or FSDP made the call
    is_plumbing: bool  # they did, or DTensor did to move a tensor
    is_from_engine: bool  # the autograd engine made the call, with no code of the user's in between


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def _place(frame: tuple[CodeType, int]) -> object:
    """Not the offset itself, which moves once Python has specialized the instruction."""
    return frame[0].co_filename, position(*frame)


def _digest_of(frames: Frames) -> str:
    return digest([_place(frame) for frame in frames])


@cache
def position(code: CodeType, offset: int) -> tuple[int, int, int, int]:
    """The first and the last line, and their columns. Python 3.10 has no columns, for which -1 stands."""
    if sys.version_info >= (3, 11):
        line, end_line, column, end_column = next(itertools.islice(code.co_positions(), max(offset, 0) // 2, None))
        if line and end_line and column is not None and end_column is not None:
            return line, end_line, column, end_column
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None) or code.co_firstlineno
    return line, line, -1, -1


class Sites:
    def __init__(self, log: Log, script: str, shares_callers: bool) -> None:
        """With `shares_callers` false, the two runs start from different code, so keys leave the callers out."""
        self._log = log
        self._script = os.path.abspath(script)
        self._shares_callers = shares_callers
        self._known: dict[tuple[int, ...], Site] = {}
        self._codes: list[Frames] = []  # keeps the ids in `_known` unique
        self._launcher: set[object] = set()
        self.is_users = cache(self._is_users)

    def _is_users(self, file: str) -> bool:
        if file.startswith(("<", OWN)):
            return False
        return os.path.abspath(file) == self._script or not file.startswith(LIBRARIES)

    def here(self) -> Site:
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            frames.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        identity = tuple([id(code) + (offset << 48) for code, offset in frames])
        found = self._known.get(identity)
        if found is None:
            found = self._known[identity] = self.of(frames)
        self._log.last_site = found.index
        return found

    def leave_callers_out(self) -> None:
        """The calls that lead to init_process_group tell nothing apart, and one device may get there by others."""
        self._launcher = set(map(_place, self._codes[self.here().index]))

    def at_line(self, file: str, line: int) -> int:
        self._codes.append([])
        self._log.write("site", frames=[[os.path.abspath(file), line, line, -1, -1]])
        return len(self._codes) - 1

    def of(self, frames: Iterable[tuple[CodeType, int]]) -> Site:
        self._codes.append(list(frames))
        kept = [(code, offset) for code, offset in self._codes[-1] if not code.co_filename.startswith(OWN)]
        users = [i for i, (code, _) in enumerate(kept) if self.is_users(code.co_filename)]
        inner = kept[: users[0] + 1] if users else kept
        caller = next((code.co_filename for code, _ in kept if not code.co_filename.startswith(WRAPPERS)), "")
        makers = [each for each in kept if not each[0].co_filename.startswith(WRAPPERS + COLLECTIVES)][:1]
        maker = makers[0][0].co_filename if makers else ""
        keyed = [
            kept[i] for i in (users if self._shares_callers else users[:1]) if _place(kept[i]) not in self._launcher
        ]
        index = len(self._codes) - 1
        self._log.write("site", frames=[[os.path.abspath(kept[i][0].co_filename), *position(*kept[i])] for i in users])
        return Site(
            index=index,
            key=_digest_of(keyed),
            operator_key=_digest_of(keyed + makers),
            caller=caller,
            is_data_parallel=maker.startswith(DATA_PARALLEL),
            is_plumbing=maker.startswith(DATA_PARALLEL + REDISTRIBUTION),
            is_from_engine=any(code.co_name == ENGINE for code, _ in inner),
        )
