"""The `%%spmdrun` cell magic of IPython and Jupyter."""

import shlex
from typing import Any

from spmdrun._programs import invoke
from spmdrun._result import Result

# The module gives these options itself, to fill in the result.
RESERVED_OPTIONS = ("--json", "--html", "--save")


def spmdrun(line: str, cell: str) -> Result:
    """Runs the cell as a program: `%%spmdrun [run|check|plan] [OPTION...]`, with the command's options."""
    from IPython.core.error import UsageError

    try:
        options = shlex.split(line)
    except ValueError as error:
        raise UsageError(f"%%spmdrun cannot read its options: {error}") from None
    command = options.pop(0) if options and options[0] in ("run", "check", "plan") else "run"
    for option in options:
        if (name := option.partition("=")[0]) in RESERVED_OPTIONS:
            raise UsageError(f"%%spmdrun does not take {name}: the cell's result has the report, the page and outputs")
    return invoke(command, cell.removesuffix("\n") + "\n", options, inputs=None, page=None)


def load_ipython_extension(shell: Any) -> None:
    """Registers the `%%spmdrun` magic. `%load_ext spmdrun` calls this."""
    shell.register_magic_function(spmdrun, magic_kind="cell")
