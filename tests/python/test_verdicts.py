"""Each case of script_cases/ gets its verdict, at its line."""

import functools

import pytest
from script_cases import CASES
from script_cases.case import DIFFERS, Case


def batch_of(case):
    """The cases of a batch share one import of PyTorch."""
    return f"{case.base}-{case.ranks}" if case.ranks == 2 and case.base == "by_hand" else f"others-{case.ranks}"


def assert_as_expected(case, report):
    error = next(iter(report["diagnostics"]), {})
    assert f"{report['verdict']} {error.get('code', '')}".strip() == case.outcome, error
    assert case.says in error.get("message", "") + error.get("help", "")
    marked = [number for number, line in enumerate(case.text().splitlines(), 1) if line.endswith("# here")]
    assert not marked or (error["line"] in marked and "file" not in error), error


@pytest.fixture(scope="module")
def reports(check_scripts):
    @functools.cache
    def of_batch(batch):
        cases = [case for case in CASES if batch_of(case) == batch]
        return check_scripts({case.name: case.text() for case in cases}, "--ranks", str(cases[0].ranks))

    return lambda case: of_batch(batch_of(case))[case.name]


def in_its_batch(case):
    return pytest.param(case, id=case.name, marks=pytest.mark.xdist_group(batch_of(case)))


@pytest.mark.parametrize("case", [in_its_batch(case) for case in CASES])
def test_case(case, reports):
    assert_as_expected(case, reports(case))


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_llama(wrapper, check_scripts):
    padded = {"labels = tokens.clone()": "labels = tokens.masked_fill(tokens < 9, -100)", ").loss": ").loss  # here"}
    cases = [Case("right", "llama"), Case("mean_of_means", "llama", padded, DIFFERS, "mean of means")]
    reports = check_scripts({case.name: case.text() for case in cases}, "--", wrapper)
    for case in cases:
        assert_as_expected(case, reports[case.name])
    assert "model.layers.1.self_attn.q_proj.weight.grad" in {output["name"] for output in reports["right"]["outputs"]}
