"""What `spmdrun torch` reports, and what it leaves behind."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from script_cases.by_hand import SGD
from script_cases.case import Case

# Each rank starts a process in a session of its own, notes both ids, and sleeps.
SLEEPS = """
import os, subprocess, time
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
with open("pids", "a") as file:
    print(os.getppid(), os.getpid(), child.pid, file=file)
while len(open("pids").readlines()) < 2:
    time.sleep(0.01)
"""


def edited(base, edits):
    return Case("edited", base, edits).text()


def line_of(text, part):
    return next(number for number, line in enumerate(text.splitlines(), 1) if part in line)


def test_report(check_scripts):
    texts = {
        "by_hand": edited("by_hand", {"range(2)": "range(100)", "lr=0.1": "lr=0.1 * world"}),
        "twice": edited("by_hand", {"p.grad /= world": ""}),
        "elsewhere": edited("megatron", {"layers.SumOverGroup.apply": "layers.forgets_to_sum"}),
        "raises": edited("by_hand", {SGD: "def fail():\n    raise KeyError('<b>')\nfail()"}),
        "late": edited("by_hand", {"range(2)": "range(3)", "p.grad /= world": "p.grad /= world if _ < 2 else 1"}),
    }
    reports = check_scripts(texts, "--steps", "3")
    report, text = reports["by_hand"], texts["by_hand"]
    assert (report["verdict"], report["backend"], report["ranks"]) == ("verified", "gloo", 2)
    assert (report["script"]["steps"], report["script"]["stopped_after"]) == (3, 11)
    assert len(report["outputs"]) == 3 * 2 * 4
    joins = [(each["line"], each["kind"], each["join"]) for each in report["script"]["inputs"]]
    assert joins == [
        (line_of(text, "Sequential"), "weights", "copied"),
        (line_of(text, "randn"), "random", "copied"),
        (line_of(text, "optimizer.step"), "hyperparameter", "first"),
    ]
    (row,) = report["communication"]
    elements = 6 * 10 + 10 + 10 * 2 + 2
    assert (row["line"], row["collective"]) == (line_of(text, "all_reduce"), "all_reduce")
    assert (row["calls"], row["bytes"]) == (3 * 4, 3 * 2 * elements * 4)

    assert [each["ratio"] for each in reports["twice"]["outputs"]] == pytest.approx([2] * 4)
    error = reports["elsewhere"]["diagnostics"][0]
    layers = (Path(__file__).parent / "scripts/parts/layers.py").read_text()
    assert (error["file"], error["line"]) == ("parts/layers.py", line_of(layers, "x.tanh()"))
    assert line_of(texts["elsewhere"], "forgets_to_sum") in [each["line"] for each in error["causes"]]
    traceback = reports["raises"]["diagnostics"][0]["traceback"]
    assert "in fail\n" in traceback and traceback.endswith("KeyError: '<b>'\n") and "_recorder" not in traceback
    assert {each["step"] for each in reports["late"]["outputs"] if not each["ok"]} == {3}


def test_several_numbers_of_ranks_with_arguments_and_junit(torch_command, tmp_path):
    script = tmp_path / "the script é.py"
    text = edited("by_hand", {"p.grad /= world": "p.grad /= min(world, int(__import__('sys').argv[2]))"})
    script.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    options = ["--ranks", "2,3", "--junit", tmp_path / "r.xml", "--json", tmp_path / "r.json", "--", "--json", "2"]
    done = subprocess.run([*torch_command, script, *options], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"note: {script} runs 3 times")
    report = json.loads((tmp_path / "r.json").read_text())
    assert [report["verdict"], *(run["verdict"] for run in report["runs"])] == ["mismatch", "verified", "mismatch"]
    tests = list(ElementTree.parse(tmp_path / "r.xml").iter("testcase"))
    assert [(test.get("name")[-9:], len(test)) for test in tests] == [("--ranks 2", 0), ("--ranks 3", 1)]


SAVES = """
if rank == 0:
    import os, shutil, safetensors.torch
    torch.save(model.state_dict(), "new.pt")
    os.replace("new.pt", "model.pt")
    assert torch.load("model.pt").keys() == model.state_dict().keys()
    shutil.copy("model.pt", "best.pt")
    with open("state.pt", "wb") as file:
        torch.save(optimizer.state_dict(), file)
    safetensors.torch.save_file(model.state_dict(), "model.safetensors")
    os.remove("oldest.pt")
    shutil.rmtree("earlier")
"""


def test_checkpoints_are_read_and_never_replaced_or_deleted(torch_command, tmp_path):
    torch.save({"0.bias": torch.arange(10, dtype=torch.bfloat16)}, tmp_path / "model.pt")
    (tmp_path / "earlier").mkdir()
    for name in ("best.pt", "state.pt", "model.safetensors", "oldest.pt", "earlier/model.pt"):
        (tmp_path / name).write_text("weeks of training")
    load = "model.load_state_dict(torch.load('model.pt', 'cuda'), strict=False)\nassert model[0].bias[3] == 3\n"
    text = edited("by_hand", {SGD: load + SGD, "optimizer.step()": "optimizer.step()" + SAVES})
    (tmp_path / "train.py").write_text(text)

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = contents()
    assert subprocess.run([*torch_command, "train.py"], cwd=tmp_path).returncode == 0
    assert contents() == before


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


@pytest.mark.parametrize("ending", ["error", "timeout", signal.SIGINT, signal.SIGKILL], ids=str)
def test_nothing_is_left_behind(ending, torch_command, tmp_path):
    temporary, pids = tmp_path / "tmp", tmp_path / "pids"
    temporary.mkdir()
    pids.touch()
    (tmp_path / "sleeps.py").write_text(SLEEPS + ("1 / 0" if ending == "error" else "time.sleep(600)"))
    options = ["--timeout", "5"] if ending == "timeout" else []
    environment = {**os.environ, "TMPDIR": str(temporary)}
    with subprocess.Popen([*torch_command, "sleeps.py", *options], cwd=tmp_path, env=environment) as process:
        if isinstance(ending, signal.Signals):
            wait_until(lambda: len(pids.read_text().splitlines()) == 2)
            process.send_signal(ending)
    assert process.returncode == (-ending if isinstance(ending, signal.Signals) else {"error": 2, "timeout": 3}[ending])

    def is_clean():
        return not any(temporary.iterdir()) and not any(Path("/proc", pid).exists() for pid in pids.read_text().split())

    assert len(pids.read_text().split()) == 6
    if ending == signal.SIGKILL:
        wait_until(is_clean)
    assert is_clean()


def test_a_python_without_pytorch(torch_command, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "train.py").touch()
    command = [*torch_command[:2], "train.py", "--python", "bare/bin/python"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3
    assert "No module named 'torch'" in done.stderr and "--python" in done.stderr
