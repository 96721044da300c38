"""Runs per_rank programs in torch.distributed (gloo, on loopback), and compares each rank's outputs with spmdrun's.

Both run in f64, from the same inputs. Whether a program is right does not matter: the numbers must be the same.
Usage: tools/pytorch/python tools/pytorch/compare_per_rank.py PROGRAM...
"""

import argparse
import datetime
import json
import math
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import command
import torch
import torch.distributed as dist
import yaml
from torch.multiprocessing.spawn import ProcessException
from torch_collectives import Mesh
from torch_maths import DTYPES, as_tensor
from torch_steps import Interpreter

MOST_DISTANCE = 1e-12

# For each name, each rank's piece, or None where it holds nothing.
Pieces = dict[str, list[torch.Tensor | None]]


def tensor_of(piece: dict[str, Any] | None) -> torch.Tensor | None:
    if piece is None:
        return None
    if len(piece["values"]) != math.prod(piece["shape"]):
        raise NotImplementedError(f"a piece of shape {piece['shape']} is too large for --show")
    return torch.tensor(piece["values"], dtype=DTYPES[piece["dtype"]]).reshape(piece["shape"])


def run_in_spmdrun(spmdrun: str, program: dict[str, Any], scratch: Path) -> tuple[dict[str, int], Pieces]:
    path = scratch / "program.yaml"
    path.write_text(yaml.safe_dump(program, sort_keys=False, width=math.inf))
    report = command.report_of(spmdrun, path, "--show", "--dtype", "f64")
    return report["mesh"], {output["name"]: list(map(tensor_of, output["pieces"])) for output in report["outputs"]}


def load(path: Path) -> dict[str, Any]:
    """The program, wherever it is run from, with plain outputs in place of its expectations."""
    program = yaml.safe_load(path.read_text())
    if not all("per_rank" in step for step in program["steps"]):
        raise NotImplementedError("it has steps outside per_rank, and torch.distributed has no placements")
    for source in program["inputs"].values():
        if "file" in source:
            source["file"] = str(path.resolve().parent / source["file"])
    program["outputs"] = list(dict.fromkeys([*program.get("outputs", []), *program.pop("expect", {})]))
    return program


def own_inputs(inputs: Pieces, rank: int) -> dict[str, Any]:
    names: dict[str, Any] = {}
    for name, pieces in inputs.items():
        piece = pieces[rank]
        if piece is None:
            piece = torch.zeros_like(next(other for other in pieces if other is not None))
        piece.requires_grad_(piece.is_floating_point())
        if name.endswith("]"):
            names.setdefault(name.partition("[")[0], []).append(piece)
        else:
            names[name] = piece
    return names


def be_rank(rank: int, sizes: dict[str, int], program: dict[str, Any], inputs: Pieces, scratch: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore", FutureWarning)
    store = dist.FileStore(str(scratch / "store"))
    patience = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=math.prod(sizes.values()), timeout=patience)
    interpreter = Interpreter(program, Mesh(sizes, patience).functions())
    names = own_inputs(inputs, rank)
    interpreter.run(program["steps"], names)
    outputs: dict[str, Any] = {}
    for name in program["outputs"]:
        is_list = isinstance(names[name], list)
        outputs |= {f"{name}[{i}]": x for i, x in enumerate(names[name])} if is_list else {name: names[name]}
    torch.save({name: as_tensor(x).detach() for name, x in outputs.items()}, scratch / f"{rank}.pt")
    dist.barrier()
    dist.destroy_process_group()


def run_in_torch(sizes: dict[str, int], program: dict[str, Any], inputs: Pieces, scratch: Path) -> list[dict[str, Any]]:
    ranks = math.prod(sizes.values())
    torch.multiprocessing.start_processes(be_rank, (sizes, program, inputs, scratch), ranks, start_method="fork")
    return [torch.load(scratch / f"{rank}.pt") for rank in range(ranks)]


def pin(path: Path, held: Pieces) -> None:
    def plain(piece: torch.Tensor | None) -> str:
        return json.dumps(piece if piece is None else piece.tolist())

    lines = [f"expect:  # written by tools/pytorch/compare_per_rank.py --pin, with PyTorch {torch.__version__}"]
    lines += [f"  {name}: {{pieces: [{', '.join(map(plain, pieces))}]}}" for name, pieces in held.items()]
    path.write_text(path.read_text().partition("\nexpect:")[0].rstrip("\n") + "\n" + "\n".join(lines) + "\n")


def agrees(path: Path, spmdrun: str, should_pin: bool) -> bool:
    program = load(path)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # A partial input is refused as an output unless its placement is stated.
        placed = {name: {"placement": source.get("placement", "on(0)")} for name, source in program["inputs"].items()}
        _, inputs = run_in_spmdrun(spmdrun, program | {"steps": [], "outputs": [], "expect": placed}, scratch)
        sizes, ours = run_in_spmdrun(spmdrun, program, scratch)
        theirs = run_in_torch(sizes, program, inputs, scratch)
    held: Pieces = {}
    distances = []
    for name, pieces in ours.items():
        held[name] = [None if piece is None else theirs[rank][name] for rank, piece in enumerate(pieces)]
        for rank, (got, want) in enumerate(zip(pieces, held[name], strict=True)):
            if got is None or want is None:
                continue
            distances.append(command.distance(got, want))
            if distances[-1] > MOST_DISTANCE:
                print(f"  {name} on rank {rank}:\n    spmdrun: {got.tolist()}\n    PyTorch: {want.tolist()}")
    if should_pin:
        pin(path, held)
    same = max(distances) <= MOST_DISTANCE
    print(f"{path}: {'same' if same else 'DIFFERENT'}, {len(distances)} pieces, furthest {max(distances):.1e}")
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--pin", action="store_true", help="rewrite each program's last key, `expect`, from PyTorch")
    command.add_option(parser)
    arguments = parser.parse_args()
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    passed = 0
    for path in arguments.programs:
        try:
            passed += agrees(path, arguments.spmdrun, arguments.pin)
        except (OSError, RuntimeError, ProcessException) as error:
            print(f"{path}: NOT COMPARED: {error}")
        sys.stdout.flush()
    print(f"{passed} passed, {len(arguments.programs) - passed} failed")
    return 0 if passed == len(arguments.programs) else 1


if __name__ == "__main__":
    sys.exit(main())
