"""Turns each `*.spmd.yaml` file into a pytest test, which passes if `spmdrun test` passes on that file."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from spmdrun._command import call


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return ProgramFile.from_parent(parent, path=file_path) if file_path.name.endswith(".spmd.yaml") else None


class ProgramFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ProgramTest.from_parent(self, name=self.path.name.removesuffix(".spmd.yaml"))


class ProgramTest(pytest.Item):
    def runtest(self) -> None:
        result = call(["test", str(self.path)])
        if not result:
            pytest.fail(str(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
