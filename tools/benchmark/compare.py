"""Times the contestants in turn, and prints their medians as Markdown tables. tools/bench runs it."""

import argparse
import json
import os
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from processes import BUILT, HERE, duration, print_heading, print_row, run, seconds_of_steps, spmdrun, workload
from scaling import print_growth, print_use_of_cores

PEERS = ("PyTorch", "JAX", "Open MPI")
COLUMNS = ("spmdrun", *PEERS, "limit")
LIMITS = BUILT / "tools/benchmark/limits"


@dataclass
class Race:
    title: str
    workload: str
    goal: float  # the most that spmdrun may take, as a fraction of the fastest peer's time
    repeat: int = 0  # none: the whole process is timed
    limit: str = ""  # the arguments of `limits`
    elements: int = 0
    dtype: str = "f32"
    has_jax: bool = True


RACES = [
    Race("`first`, whole process", "first", 0.01),
    Race("`mlp`", "mlp", 0.95, 9, "products 1,512,2048,1024 2,512,1024,2048 2,1024,2048,512"),
    Race("`attention`", "attention", 0.6, 41, "products 16,256,256,64 16,256,64,256 1,1024,512,256"),
    Race("`llama`", "llama", 0.8, 3, has_jax=False),
    Race("`llama` in bf16", "llama", 0.8, 3, dtype="bf16", has_jax=False),
    Race(
        "`train`, 100 iterations",
        "train",
        0.4,
        11,
        "products 100,32,128,64 100,32,8,128 100,32,128,8 100,128,8,32 100,64,128,32",
    ),
    Race("`all_reduce`, 64 MiB", "all_reduce", 0.3, 15, f"copy {64 << 20}", 1 << 24),
    Race("`all_reduce`, 4 KiB", "all_reduce", 0.7, 1001, elements=1024),
]


def contestants(race: Race) -> dict[str, Callable[[], float]]:
    def peer(*command: object) -> Callable[[], float]:
        sizes = [race.elements] if race.elements else []
        if race.repeat == 0:
            return lambda: run(*command, 0).seconds
        return lambda: float(run(*command, race.repeat, *sizes).output.split()[-1])

    def own() -> float:
        if race.repeat == 0:
            return statistics.median(spmdrun(workload(race.workload)).seconds for _ in range(11))
        sizes = ["--set", f"n={race.elements}"] if race.elements else []
        return seconds_of_steps(workload(race.workload), race.repeat, "--dtype", race.dtype, *sizes)

    name = race.workload if race.dtype == "f32" else f"{race.workload}-{race.dtype}"
    entrants = {"spmdrun": own, "PyTorch": peer(sys.executable, HERE / "in_pytorch.py", name)}
    if race.has_jax:
        entrants["JAX"] = peer(sys.executable, HERE / "in_jax.py", name)
    if race.elements:
        launch = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 2]
        entrants["Open MPI"] = peer(*launch, BUILT / "tools/benchmark/in_mpi")
    if race.limit:
        entrants["limit"] = lambda: float(run(LIMITS, *race.limit.split()).output)
    return entrants


def print_race(race: Race, rounds: int) -> None:
    entrants = contestants(race)
    runs = [{name: measure() for name, measure in entrants.items()} for _ in range(rounds)]
    seconds = {name: statistics.median(one[name] for one in runs) for name in entrants}
    ratio = seconds["spmdrun"] / min(seconds[name] for name in PEERS if name in seconds)
    cells = [duration(seconds[name]) if name in seconds else "" for name in COLUMNS]
    if race.repeat == 0:
        cells[0] += f", {spmdrun(workload(race.workload)).megabytes:.0f} MB"
    print_row(race.title, *cells, f"{ratio:.2g}", f"{race.goal} {'met' if ratio <= race.goal else 'missed'}")


def print_goal(title: str, figure: float, goal: float, unit: str, beside: str = "") -> None:
    met = "met" if figure <= goal else "missed"
    print_row(title, f"{figure:.3g}{unit}{beside}", f"{goal:g}{unit} {met}")


def print_cost_of_llama(rounds: int) -> None:
    step = contestants(next(race for race in RACES if race.workload == "llama"))["PyTorch"]
    runs = [(spmdrun(workload("llama"), "--json", "-"), step()) for _ in range(rounds)]
    seconds = statistics.median(verified.seconds for verified, _ in runs)
    print_heading("`llama` in f32", "figure", "goal")
    print_goal("peak on a rank", max(json.loads(runs[0][0].output)["peak_bytes"]) / 1e6, 250, " MB")
    ratio = seconds / statistics.median(of_pytorch for _, of_pytorch in runs)
    print_goal("verified, whole process, in PyTorch's steps", ratio, 8, "", f" ({duration(seconds)})")
    print_goal("verified, memory", statistics.median(verified.megabytes for verified, _ in runs) / 1e3, 1.5, " GB")


def print_machine() -> None:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else os.uname().machine}")
    print(run(LIMITS, "libraries").output.strip())
    mpi = run("mpirun.openmpi", "--version").output.splitlines()[0].split()[-1]
    print(f"PyTorch {version('torch')}, JAX {version('jax')}, Open MPI {mpi}")


def main() -> None:
    parts = sorted({race.workload for race in RACES} | {"growth", "cores"})
    parser = argparse.ArgumentParser(prog="tools/bench", description="Times spmdrun beside its peers.")
    parser.add_argument("--rounds", type=int, default=5, help="how often each contestant has its turn (5)")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    options = parser.parse_args()
    chosen = options.parts or parts
    if options.rounds < 1 or not set(chosen) <= set(parts):
        parser.error(f"rounds must be at least 1, and the parts are {', '.join(parts)}")
    print_machine()
    if races := [race for race in RACES if race.workload in chosen]:
        print_heading("workload", *COLUMNS, "ratio to the fastest peer", "goal")
        for race in races:
            print_race(race, options.rounds)
    if "llama" in chosen:
        print_cost_of_llama(options.rounds)
    if "growth" in chosen:
        print_growth(options.rounds)
    if "cores" in chosen:
        print_use_of_cores(options.rounds)


if __name__ == "__main__":
    main()
