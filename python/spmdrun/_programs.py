"""`run`, `check` and `plan`: Python's arguments as the command's options, and its files as a result."""

from __future__ import annotations

import dataclasses
import errno
import os
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from spmdrun._command import call
from spmdrun._result import Result

StrPath: TypeAlias = str | os.PathLike[str]


def run(
    program: StrPath,
    inputs: Mapping[str, Any] | None = None,
    *,
    ranks: int | None = None,
    mesh: Mapping[str, int] | None = None,
    params: Mapping[str, object] | None = None,
    dtype: object = None,
    seed: int | None = None,
    backend: Literal["auto", "cpu", "cuda"] | None = None,
    timeout: float | None = None,
    fix_time: float | None = None,
    verify: bool = True,
    repeat: int | None = None,
    watch: str | Sequence[str] = (),
    show: bool = False,
    accounts: bool = False,
    csv: StrPath | None = None,
    trace: StrPath | None = None,
    page: bool | None = None,
) -> Result:
    """Runs a program on its ranks, and verifies it against one device. A bad verdict raises no exception.

    Args:
        program: A path, or the program's text: a string that has a line break or starts with `{`.
        inputs: Values for the program's inputs, by name: NumPy arrays, torch tensors, lists and dicts of them, or the
            paths of tensor files. An array keeps its type, unless `dtype` or the program states another.
        ranks: The size of a mesh of one axis.
        mesh: The sizes of named axes, such as `{"dp": 2, "tp": 4}`.
        params: New values for the program's params: numbers, or expressions in strings.
        dtype: The default float type, such as `"bf16"`, `numpy.float64` or `torch.float16`.
        seed: The seed of random inputs.
        backend: Where the ranks run. By default they run on CUDA if there is a GPU, and otherwise on the CPU.
        timeout: How many seconds the run may take. Verification may then take as long again.
        fix_time: How many seconds to search for the fix of a mismatch.
        verify: If it is false, nothing is compared, and the verdict is `unverified`.
        repeat: How many runs to time, after a warm-up.
        watch: Names whose values the report shows at each assignment, beside the single-device values.
        show: Whether the text and the report have each rank's local tensor for each output.
        accounts: Whether the text has the bytes and seconds of each step, tensor, axis and iteration.
        csv: A file to write those accounts to.
        trace: A file to write a Chrome trace to.
        page: Whether to make the HTML page, which takes a second run. By default it is made only in a notebook.
    """
    options = _program_options(ranks, mesh, params, dtype, seed) + _options(
        backend=backend,
        timeout=timeout,
        fix_time=fix_time,
        no_verify=not verify,
        repeat=repeat,
        watch=(watch if isinstance(watch, str) else ",".join(watch)) or None,
        show=show,
        accounts=accounts,
        csv=csv,
        trace=trace,
    )
    return invoke("run", program, options, inputs, page)


def check(
    program: StrPath,
    inputs: Mapping[str, Any] | None = None,
    *,
    ranks: int | None = None,
    mesh: Mapping[str, int] | None = None,
    params: Mapping[str, object] | None = None,
    dtype: object = None,
    seed: int | None = None,
    ir: bool = False,
    accounts: bool = False,
    csv: StrPath | None = None,
    page: bool | None = None,
) -> Result:
    """Gives every step's shape, type and placement, the traffic and the planned memory, and runs nothing.

    With `ir`, the text lists every instruction in place of the steps. The other arguments are as for `run`.
    """
    options = _program_options(ranks, mesh, params, dtype, seed) + _options(ir=ir, accounts=accounts, csv=csv)
    return invoke("check", program, options, inputs, page)


def plan(
    program: StrPath,
    inputs: Mapping[str, Any] | None = None,
    *,
    ranks: int | None = None,
    mesh: Mapping[str, int] | None = None,
    params: Mapping[str, object] | None = None,
    dtype: object = None,
    seed: int | None = None,
    hardware: StrPath | None = None,
    tokens: int | None = None,
    search: int | None = None,
    vary: Mapping[str, Iterable[object]] | None = None,
    accounts: bool = False,
    csv: StrPath | None = None,
    page: bool | None = None,
) -> Result:
    """Predicts traffic, memory and time on a cluster, in `report["prediction"]`, and runs nothing.

    `hardware` is a name such as `"h100"`, or a file from `spmdrun calibrate`. `tokens` is the number of tokens in the
    whole training step. `search=512` tries every mesh of 512 ranks, and `vary={"MICRO": [1, 2]}` tries each value of a
    param. With either, the results are in `report["plans"]`. The other arguments are the same as for `run`.
    """
    options = _program_options(ranks, mesh, params, dtype, seed)
    options += _options(hardware=hardware, tokens=tokens, search=search, accounts=accounts, csv=csv)
    for name, values in (vary or {}).items():
        options.append(f"--vary={name}={values if isinstance(values, str) else ','.join(map(str, values))}")
    # A page shows one plan, so a notebook gets the table of several.
    is_comparison = search is not None or bool(vary)
    return invoke("plan", program, options, inputs, False if is_comparison and page is None else page)


def invoke(
    command: str, program: StrPath, options: Sequence[str], inputs: Mapping[str, Any] | None, page: bool | None
) -> Result:
    from spmdrun import _tensors

    operand, text = _operand_and_text(program)
    with tempfile.TemporaryDirectory(prefix="spmdrun-") as folder:
        outputs_file, page_file = Path(folder, "outputs.safetensors"), Path(folder, "page.html")
        has_page = hasattr(ipython_shell(), "kernel") if page is None else page
        options = [
            *options,
            *(f"--input={source}" for source in _tensors.write_inputs({} if inputs is None else inputs, Path(folder))),
            *_options(save=command == "run" and outputs_file, html=has_page and page_file),
        ]
        result = call([command, operand, *options], stdin=text)
        if outputs_file.exists():
            arrays = _tensors.read_outputs(outputs_file)
            in_order = {output["name"]: None for output in result.report["outputs"] if output["name"] in arrays}
            result = dataclasses.replace(result, outputs={name: arrays[name] for name in in_order | arrays})
        if page_file.exists():
            result = dataclasses.replace(result, page=page_file.read_text(encoding="utf-8"))
    # A caller who reads only the outputs must still learn that an input was rounded.
    for diagnostic in result.report.get("diagnostics", ()):
        if (diagnostic["severity"], diagnostic["code"]) == ("warning", "bad-input"):
            warnings.warn(f"{diagnostic['message']}; {diagnostic['help']}", stacklevel=3)
    return result


def ipython_shell() -> Any:
    """The shell that runs this code, or None. That of a notebook has a `kernel`."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _operand_and_text(program: StrPath) -> tuple[str, str]:
    if isinstance(program, str) and ("\n" in program or program.lstrip().startswith("{")):
        return "-", textwrap.dedent(program)
    path = os.fspath(program)
    if not os.path.exists(path):
        reason = "There is no such program file (a program's text has a line break, or starts with a brace)"
        raise FileNotFoundError(errno.ENOENT, reason, path)
    return f"./{path}" if path.startswith("-") else path, ""


def _program_options(
    ranks: int | None,
    mesh: Mapping[str, int] | None,
    params: Mapping[str, object] | None,
    dtype: object,
    seed: int | None,
) -> list[str]:
    if isinstance(mesh, Mapping):
        mesh_text = ",".join(f"{axis}={size}" for axis, size in mesh.items()) or None
    else:
        mesh_text = mesh
    # The command knows NumPy's and PyTorch's names, such as float32.
    dtype_name = None if dtype is None else str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _options(ranks=ranks, mesh=mesh_text, dtype=dtype_name, seed=seed) + [
        f"--set={name}={value}" for name, value in (params or {}).items()
    ]


def _options(**values: object) -> list[str]:
    """`fix_time=2` gives `--fix-time=2`, True gives a flag, and None and False give nothing."""
    options = []
    for name, value in values.items():
        option = "--" + name.replace("_", "-")
        if value is True:
            options.append(option)
        elif value is not None and value is not False:
            options.append(f"{option}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
    return options
