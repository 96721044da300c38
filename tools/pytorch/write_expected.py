"""Writes tests/programs/pytorch: the cases of cases.yaml as programs, with PyTorch's results beside them.

It then runs each program, and holds spmdrun to PyTorch's types and, even at ties, to its values.
Usage: tools/pytorch/python tools/pytorch/write_expected.py
"""

import argparse
import json
import re
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import command
import torch
import yaml
from safetensors.torch import load_file, save_file
from torch_maths import DTYPES, grad
from torch_steps import Interpreter

FOLDER = command.ROOT / "tests/programs/pytorch"
CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text())
MOST_DISTANCE = {"f64": 1e-12, "f32": 2e-6, "bf16": 2**-6, "f16": 2**-9}
OPTIMIZER_STEPS = 8

# A loss in which each element has a weight of its own, so that no two gradients can be swapped unseen.
WEIGH = """functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))"""


def make_input(name: str, dtype: str) -> torch.Tensor:
    source: dict[str, Any] = {"shape": [16]} if name == "weights" else CASES["inputs"][name]
    if "data" in source:
        values = torch.tensor(source["data"], dtype=DTYPES[source.get("dtype", dtype)])
    else:
        generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        values = torch.randn(source["shape"], generator=generator, dtype=torch.float64)
        values = (values.abs() + 0.25 if source.get("positive") else values).to(DTYPES[dtype])
    return values.requires_grad_(values.is_floating_point() and name != "weights")


class Program:
    def __init__(self, name: str, dtype: str) -> None:
        torch.set_default_dtype(DTYPES[dtype])
        self.name = name
        self.dtype = dtype
        self.path = FOLDER / f"{name}.yaml"
        self.inputs = {"weights": make_input("weights", dtype)}
        self.steps: list[str] = []
        self.expected: dict[str, torch.Tensor] = {}
        self.origins: dict[str, str] = {}

    def use(self, name: str) -> torch.Tensor:
        return self.inputs.setdefault(name, make_input(name, self.dtype))

    def expect(self, name: str, value: torch.Tensor, origin: str) -> None:
        if value.isnan().any():
            raise ValueError(f"{origin} is NaN, which never passes")
        self.expected[name] = value
        self.origins[name] = origin

    def write(self) -> None:
        file = f"{self.name}.safetensors"
        tensors = self.inputs | self.expected
        save_file({name: value.detach().contiguous().clone() for name, value in tensors.items()}, FOLDER / file)
        lines = [f"# Written by tools/pytorch/write_expected.py, with PyTorch {torch.__version__}.", "mesh: 1"]
        lines += [f"dtype: {self.dtype}", "inputs:", f"  weights: {{file: &f {file}, key: weights}}"]
        lines += [f"  {name}: {{file: *f, key: {name}}}" for name in self.inputs if name != "weights"]
        lines += [WEIGH, "steps:", *(f"  {step}" for step in self.steps), "expect:"]
        lines += [f"  {name}: {{file: *f, key: {name}}}" for name in self.expected]
        self.path.write_text("\n".join(lines) + "\n")


def add_case(program: Program, name: str, expression: str) -> None:
    unquoted = re.sub(r'".*"|\w+=(?!=)', "", expression)
    used = {word: program.use(word) for word in re.findall(r"\w+", unquoted) if word in CASES["inputs"]}
    value = Interpreter({}, {}).evaluate(expression, used)
    program.steps.append(f"- {name}: {expression}")
    program.expect(name, value, expression)
    if not value.requires_grad:
        return
    loss = (value.reshape(-1) * program.inputs["weights"][: value.numel()]).sum()
    for word, tensor in used.items():
        if tensor.requires_grad and not (gradient := grad(loss, tensor)).isnan().any():
            program.steps.append(f"- {name}_d{word}: grad(weigh({name}, weights), {word})")
            program.expect(f"{name}_d{word}", gradient, f"the gradient of {expression} for {word}")


def maths_program(name: str, dtype: str, text: str) -> Program:
    program = Program(name, dtype)
    for number, expression in enumerate(re.split(r"; |\n", text.strip())):
        try:
            add_case(program, f"r{number}", expression)
        except Exception as error:
            error.add_note(f"in the case {expression} of {name}")
            raise
    return program


def torch_optimizer(name: str, options: dict[str, Any], weight: torch.Tensor) -> torch.optim.Optimizer:
    if name == "sgd":
        return torch.optim.SGD([weight], **{"momentum": 0.9} | options)
    rest = {key: value for key, value in options.items() if not key.startswith("beta")}
    if "beta1" in options:
        rest["betas"] = (options["beta1"], options["beta2"])
    return {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[name]([weight], **rest)


def add_optimizer(program: Program, result: str, name: str, options: dict[str, Any]) -> None:
    x, weight = program.use("x"), program.use("w").detach().clone().requires_grad_()
    optimizer = torch_optimizer(name, options, weight)
    for _ in range(OPTIMIZER_STEPS):
        weight.grad = grad(torch.sin(x @ weight).sum(), weight)
        optimizer.step()
    state, step = ("m", "") if name == "sgd" else ("m, v", "i + 1, ")
    written = ", ".join(f"{key}={value}" for key, value in options.items())
    call = f"{name}({result}, grad(sum(sin(x @ {result})), {result}), {state}, {step}{written})"
    program.steps += [f"- {result}, m, v: [w, 0, 0]", f"- repeat: {OPTIMIZER_STEPS}", "  as: i", "  steps:"]
    program.steps.append(f"    - {result}, {state}: {call}")
    program.expect(result, weight, call)


def add_clipping(program: Program, limit: int) -> None:
    holders = [torch.zeros_like(program.use(name)) for name in "xw"]
    for holder, name in zip(holders, "xw", strict=True):
        holder.grad = program.use(name).detach().clone()
    norm = torch.nn.utils.clip_grad_norm_(holders, limit)
    call = f"clip_by_global_norm([x, w], {limit})"
    program.steps += [f"- x_within_{limit}, w_within_{limit}: {call}", f"- norm_{limit}: global_norm([x, w])"]
    program.expect(f"norm_{limit}", norm, "global_norm([x, w])")
    for holder, name in zip(holders, "xw", strict=True):
        program.expect(f"{name}_within_{limit}", holder.grad, call)


def optimizers_program() -> Program:
    program = Program("optimizers", "f64")
    for number, (name, options) in enumerate(CASES["optimizers"]):
        add_optimizer(program, f"{name}_{number}", name, options)
    for limit in (1, 100):
        add_clipping(program, limit)
    return program


def float8_program() -> Program:
    """Every code but NaN, and each midpoint between two codes with its neighbours in f32, which includes overflow."""
    program = Program("float8", "f32")
    for name in ("f8e4m3", "f8e5m2"):
        codes = torch.arange(256, dtype=torch.uint8).view(DTYPES[name])
        codes = codes[~codes.isnan()]
        values = codes.float()[codes.float().isfinite()].abs().unique()
        values = torch.cat([values, 2 * values[-1:] - values[-2:-1]])
        ties = (values[1:] + values[:-1]) / 2
        near = torch.cat([ties, ties.nextafter(values[1:]), ties.nextafter(values[:-1]), torch.tensor([1e-30, 1e30])])
        program.inputs |= {f"{name}_codes": codes, f"{name}_near": torch.cat([near, -near])}
        program.steps.append(f"- {name}_read: {name}_codes")
        program.expect(f"{name}_read", codes.float(), f"each code of {name}")
        program.steps.append(f"- {name}_cast: cast(cast({name}_near, {name}), f32)")
        program.expect(f"{name}_cast", program.inputs[f"{name}_near"].to(DTYPES[name]).float(), f"a cast to {name}")
    return program


def agrees(program: Program, spmdrun: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "outputs.safetensors")
        command.report_of(spmdrun, program.path, "--save", str(saved))
        got = load_file(saved)
    distances = {name: command.distance(got[name], want) for name, want in program.expected.items()}
    off = [name for name, distance in distances.items() if distance > MOST_DISTANCE[program.dtype]]
    for name in off:
        print(f"  {program.origins[name]}:")
        for side, value in (("spmdrun", got[name]), ("PyTorch", program.expected[name])):
            print(f"    {side}: {value.dtype} {json.dumps(value.tolist())}")
    print(f"{program.name}: {len(distances)} tensors, {len(off)} differ, furthest {max(distances.values()):.1e}")
    return not off


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    command.add_option(parser)
    spmdrun = parser.parse_args().spmdrun
    programs = [maths_program(name, "f64", text) for name, text in CASES["f64"].items()]
    programs += [maths_program(dtype, dtype, CASES["narrow_floats"]) for dtype in ("f32", "bf16", "f16")]
    programs += [optimizers_program(), float8_program()]
    FOLDER.mkdir(parents=True, exist_ok=True)
    for program in programs:
        program.write()
    return 0 if all([agrees(program, spmdrun) for program in programs]) else 1


if __name__ == "__main__":
    sys.exit(main())
