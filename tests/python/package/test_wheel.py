"""The wheel in a fresh environment outside the checkout, the plug-in that it registers, and a build under pip."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy
import pytest
import safetensors

ROOT = Path(__file__).resolve().parents[3]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
RIGHT = (
    "mesh: 2\ninputs: {x: {shape: [8], placement: sharded(0)}}\n"
    "steps:\n  - per_rank:\n      - total: all_reduce(sum(x))\noutputs: [total]\n"
)
WRONG = RIGHT.replace("sum(x))", "sum(x), op=max)")


def finished(command, *, status=0, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    finished(["tools/package/wheel", "bazel-bin/spmdrun", folder], cwd=ROOT, env={**os.environ, "PATH": path})
    [wheel] = folder.iterdir()
    return wheel


@pytest.fixture(scope="module")
def prefix(wheel, tmp_path_factory):
    """A virtual environment with the wheel. Its two dependencies are links, so that the test needs no network."""
    prefix = tmp_path_factory.mktemp("a fresh environment")
    venv.create(prefix, symlinks=True)
    finished([*PIP, "--python", prefix / "bin/python", "install", "--no-index", "--no-deps", wheel], env={})
    for module in (numpy, safetensors):
        (site_packages(prefix) / module.__name__).symlink_to(Path(module.__file__).parent)
    return prefix


def site_packages(prefix):
    return next(prefix.glob("lib/python*/site-packages"))


def test_contents(wheel):
    version = finished([ROOT / "bazel-bin/spmdrun", "--version"]).split()[1]
    assert wheel.name.startswith(f"spmdrun-{version}-py3-none-manylinux_")
    with zipfile.ZipFile(wheel) as archive:
        sources = {str(path.relative_to(ROOT / "python")) for path in ROOT.glob("python/spmdrun/**/*.py")}
        notices = {"spmdrun/licenses/copyright", "spmdrun/licenses/copyright.libopenblas-pthread-dev"}
        assert {"spmdrun/py.typed", *sources, *notices} <= set(archive.namelist())
        metadata = archive.read(f"spmdrun-{version}.dist-info/METADATA").decode().splitlines()
    needs = [line.split()[1].partition(">")[0] for line in metadata if line.startswith("Requires-Dist:")]
    assert needs == ["numpy", "safetensors"]


def test_the_command(prefix, tmp_path):
    options = {"cwd": tmp_path, "env": {"PATH": str(prefix / "bin")}}
    finished(["spmdrun", "examples", "first"], **options)
    assert "\nverified: " in finished(["spmdrun", "first.yaml", "--ranks", "3"], **options)
    assert "\nmismatch: " in finished(["spmdrun", "-", "--fix-time", "0"], input=WRONG, status=1, **options)


def test_the_module(prefix, tmp_path):
    script = f"""if True:
        import json, numpy, spmdrun
        result = spmdrun.run({RIGHT!r}, {{"x": numpy.arange(8.0)}}, ranks=4)
        print(json.dumps([spmdrun.__file__, result.verdict, result.outputs["total"].item()]))"""
    file, verdict, total = json.loads(finished([prefix / "bin/python", "-c", script], cwd=tmp_path, env={}))
    assert Path(file).is_relative_to(prefix)
    assert (verdict, total) == ("verified", 28)


def test_pytest_collects_programs(prefix, tmp_path):
    for name, text in {
        "right.spmd.yaml": RIGHT,
        "expected.spmd.yaml": WRONG + "expect_verdict: mismatch\n",
        "wrong.spmd.yaml": WRONG,
        "unexpected.spmd.yaml": RIGHT + "expect_verdict: mismatch\n",
        "other_error.spmd.yaml": "mesh: 0\nexpect_error: would-hang\n",
        "empty.spmd.yaml": "",
        "settings.yaml": WRONG,
    }.items():
        (tmp_path / name).write_text(text)
    environment = {"PYTHONPATH": str(site_packages(prefix)), "COLUMNS": "120"}
    text = finished([sys.executable, "-m", "pytest", "-v"], cwd=tmp_path, env=environment, status=1)
    assert "4 failed, 2 passed" in text
    assert "right.spmd.yaml::right PASSED" in text and "expected.spmd.yaml::expected PASSED" in text
    assert "- total: all_reduce(sum(x), op=max)" in text
    assert "pytest_plugin.py" not in text


def test_a_build_under_pip_names_what_is_missing_and_calls_neither_sudo_nor_apt(tmp_path):
    calls = tmp_path / "calls"
    stand_ins = dict.fromkeys(("sudo", "apt", "apt-get"), f'echo "$0 $*" >>"{calls}"')
    stand_ins["dpkg-query"] = f'case "$*" in *libyaml-cpp-dev) exit 1 ;; esac; exec {shutil.which("dpkg-query")} "$@"'
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = [*PIP, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT]
    text = finished(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": str(tmp_path)}, status=1)
    assert "As root, run: apt-get update && apt-get install libyaml-cpp-dev\n" in text
    assert not calls.exists()
