"""The `spmdrun` command of the wheel, which replaces this process with the executable."""

import importlib.util
import os
import sys

from spmdrun._command import executable


def main() -> None:
    path = str(executable())
    # `spmdrun torch` takes python3 from the PATH, which lacks this environment unless it has been activated.
    if "torch" in sys.argv and importlib.util.find_spec("torch") is not None:
        os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", os.defpath)
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    main()
