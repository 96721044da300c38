"""spmdrun.torch: `check` on functions, with and without a reference, and the marks outside a check."""

import functools
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import spmdrun
import spmdrun.torch as spmd
import torch
import torch.distributed as dist


def model_and_data():
    torch.manual_seed(0)
    return torch.nn.Linear(4, 3), torch.randn(6, 4)


def train(rank, world_size, *, scale=1.0):
    dist.init_process_group("nccl")
    model, x = model_and_data()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    (scale * parallel(x.chunk(world_size)[rank]).tanh().mean()).backward()
    optimizer.step()
    dist.destroy_process_group()


def train_on_one_device():
    model, x = model_and_data()
    model(x).tanh().mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()


def test_a_function_inside_a_test():
    divisor = {2: 2, 3: 1, 1: 1}

    def mean_of_rows():
        mean = model_and_data()[1].chunk(dist.get_world_size())[dist.get_rank()].mean(0)
        dist.all_reduce(mean)
        spmd.output("mean", mean / divisor[dist.get_world_size()])

    result = spmdrun.torch.check(mean_of_rows, ranks=[2, 3])
    assert [run["verdict"] for run in result.report["runs"]] == ["verified", "mismatch"]
    assert result.report["runs"][1]["program"] == __file__
    with pytest.raises(spmdrun.VerdictError, match=r"dist\.all_reduce\(mean\)"):
        result.raise_for_verdict()


def test_a_function_may_use_a_model_and_data_in_f32():
    model, x = model_and_data()
    assert x.dtype == torch.float32
    corner = x[0, 0].item()

    def step(rank, world_size):
        assert x[0, 0].item() == corner
        parallel = torch.nn.parallel.DistributedDataParallel(model)
        parallel(x.chunk(world_size)[rank]).tanh().mean().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()

    spmd.check(step).raise_for_verdict()


def test_a_function_of_the_main_module(tmp_path):
    main = '\nif __name__ == "__main__":\n    spmd.check(train).raise_for_verdict()\n'
    (tmp_path / "main.py").write_text(Path(__file__).read_text() + main)
    subprocess.run([sys.executable, tmp_path / "main.py"], check=True)


def test_a_reference_agrees():
    spmd.check(train, ranks=3, reference=train_on_one_device).raise_for_verdict()


def test_a_reference_finds_what_one_rank_gets_wrong_too():
    result = spmd.check(functools.partial(train, scale=1.5), reference=train_on_one_device)
    assert result.verdict == "mismatch"
    assert result.report["outputs"][0]["ratio"] == pytest.approx(1.5)


def test_functions_that_cannot_be_sent():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent to the ranks"):
        spmd.check(lambda: lock)
    with pytest.raises(ValueError, match="writefile"):
        spmd.check(eval("lambda: None", {"__name__": "cell"}))


def test_a_missing_script_is_refused(tmp_path):
    assert spmd.check(tmp_path / "missing.py").report["diagnostics"][0]["code"] == "unreadable-file"


def test_marks_do_nothing_outside_a_check():
    x = torch.ones(2)
    assert spmd.input(x, "sharded(0)") is x and spmd.input(x, join=None) is x and spmd.output("x", x) is x
    assert x.tolist() == [1, 1]
