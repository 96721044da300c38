"""Hatchling's hook that puts the executable and its licence notices into the wheel.

It takes the executable that SPMDRUN_EXECUTABLE names, and otherwise builds one without installing any system package.
"""

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ExecutableHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="spmdrun-wheel-")
        if version == "editable":
            return  # the module then uses the checkout's bazel-bin/spmdrun
        folder = Path(self.scratch.name)
        executable = os.environ.get("SPMDRUN_EXECUTABLE") or self.build_executable(folder)
        command = ["tools/package/pack", os.path.abspath(executable), str(folder), "folder"]
        prefix = subprocess.check_output(command, cwd=self.root, text=True).strip()
        build_data["force_include"][f"{prefix}/bin/spmdrun"] = "spmdrun/bin/spmdrun"
        build_data["force_include"][f"{prefix}/share/doc/spmdrun"] = "spmdrun/licenses"
        build_data["pure_python"] = False
        # tools/package/wheel has auditwheel replace this with the manylinux tag that the executable meets.
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"

    def build_executable(self, folder: Path) -> str:
        # pip deletes its clone, so Bazel must leave no server and no output tree for it. The disk cache stays.
        startup = ["--batch", f"--output_base={folder}/output"]
        command = ["tools/build/bazel", *startup, "build", f"--symlink_prefix={folder}/bazel-", "//:spmdrun"]
        if subprocess.call(command, cwd=self.root, env={**os.environ, "SPMDRUN_APT": "off"}) != 0:
            raise SystemExit(
                "spmdrun could not be built, for the reason above. "
                "docs/building.md lists what the build needs. A ready-made wheel needs none of it."
            )
        return f"{folder}/bazel-bin/spmdrun"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
