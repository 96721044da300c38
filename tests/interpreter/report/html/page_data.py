"""The data of the pages that spmdrun writes, read without a browser. web/data.js describes it."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

SPMDRUN = Path(os.environ.get("SPMDRUN", "spmdrun")).resolve()

Json = dict[str, Any]


def run(program: str | Path, *options: str) -> subprocess.CompletedProcess[str]:
    """`program` is a path, or a program's text."""
    text = str(program) if "\n" in str(program) else None
    command = [str(SPMDRUN), *options, "-" if text else str(program)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def page_data(program: str | Path, *options: str, status: int = 0) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "page.html"
        done = run(program, *options, "--html", str(page))
        assert done.returncode == status, done.stdout + done.stderr
        found = re.search(r'^<script id="data"[^>]*>(.*)</script>$', page.read_text(encoding="utf-8"), re.MULTILINE)
    assert found
    data: Json = json.loads(found[1])
    return data
