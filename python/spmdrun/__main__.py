"""The `spmdrun` command of the wheel, which replaces this process with the executable."""

import os
import sys

from spmdrun._command import executable


def main() -> None:
    path = str(executable())
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    main()
