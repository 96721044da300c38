"""Finds the output marks that a script had yet to come to when it was stopped."""

import ast
import functools
import linecache
import sys
from collections.abc import Iterator
from types import FrameType

from spmdrun.torch import _marks
from spmdrun.torch._recorder.sites import Sites


def _is_output_mark(function: ast.expr, frame: FrameType) -> bool:
    first, *rest = ast.unparse(function).split(".")
    found = frame.f_locals.get(first, frame.f_globals.get(first))
    # vars() runs none of the script's properties.
    return functools.reduce(lambda owner, name: getattr(owner, "__dict__", {}).get(name), rest, found) is _marks.output


def output_marks(sites: Sites) -> Iterator[tuple[str, int]]:
    """The file and the line of each, in the functions that are running."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        file = frame.f_code.co_filename
        later = {line for _, _, line in frame.f_code.co_lines() if line is not None and line > frame.f_lineno}
        for node in ast.walk(ast.parse("".join(linecache.getlines(file)) if sites.is_users(file) else "")):
            if isinstance(node, ast.Call) and node.lineno in later and _is_output_mark(node.func, frame):
                yield file, node.lineno
        frame = frame.f_back
