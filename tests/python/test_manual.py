"""The manual's commands that need PyTorch."""

import runpy
from pathlib import Path


class TestManual(runpy.run_path("tests/course/manual_test.py")["Manual"]):
    spmdrun = Path("bazel-bin/spmdrun")
    with_pytorch = True
    least_commands = 3
