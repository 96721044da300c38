import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session", autouse=True)
def unwrapped_messages():
    """Tests look for whole messages, so the command must not wrap them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "10000")
        yield


@pytest.fixture(scope="session")
def torch_command():
    return [str(ROOT / "bazel-bin/spmdrun"), "torch", "--python", sys.executable]


@pytest.fixture(scope="session")
def check_scripts(torch_command, tmp_path_factory):
    """Checks scripts, given as texts by name, in one command. Returns their reports by name."""

    def check(texts, *options):
        folder = tmp_path_factory.mktemp("scripts")
        shutil.copytree(ROOT / "tests/python/scripts/parts", folder / "parts")
        for name, text in texts.items():
            (folder / f"{name}.py").write_text(text)
        command = [*torch_command, *(f"{name}.py" for name in texts), "--json", "-", "--timeout", "300", *options]
        report = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)
        return dict(zip(texts, report.get("runs", [report]), strict=True))

    return check
