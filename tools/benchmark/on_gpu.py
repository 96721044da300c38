"""Times spmdrun on a GPU, with each of its features off in turn, beside eager PyTorch. gpu_bundle/run --bench runs it.

Usage: on_gpu.py SPMDRUN GPUS real|stand-in
"""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

from processes import HERE, duration, print_heading, print_row, workload

FEATURES = ("fusion", "wide-loads", "tensor-cores", "graphs", "overlap")
ROUNDS = 3
REPEAT = 9
TOTAL_SECONDS = 450


@dataclass
class Race:
    workload: str
    dtype: str
    sizes: str
    rehearsal_sizes: str
    features: tuple[str, ...]  # those that should matter
    goal: float = 0  # the most that spmdrun may take, as a fraction of the rival's time
    rival: str = "PyTorch"
    ranks: int = 1
    gpus: int = 1


KERNELS = ("fusion", "wide-loads")
MLP = ("B=16384 D=2048 H=8192", "B=16 D=32 H=64")
CHAIN = (f"n={1 << 27}", "n=4096")
RACES = [
    Race("mlp", "bf16", *MLP, (*KERNELS, "tensor-cores"), 1.05),
    Race("llama", "bf16", "L=2 S=4096 G=8 R=4 K=128 F=14336", "L=1 S=256 G=2 R=2 K=8 F=32", ("fusion",), 1.0),
    Race("chain", "f32", *CHAIN, KERNELS, 1.25, "a copy"),
    Race("train", "f32", "steps=100", "steps=5", ("fusion", "graphs"), 0.2),
    Race("train", "f32", "steps=100", "steps=5", ("fusion", "graphs"), ranks=2),
    Race("chain", "bf16", *CHAIN, KERNELS, 1.25, "a copy"),
    Race("overlap", "bf16", f"n={1 << 26} D=6144", "n=4096 D=16", ("overlap",), rival="", ranks=2, gpus=2),
    Race("sums", "f32", "R=32768 C=4096", "R=128 C=128", ("wide-loads",)),
    Race("attention", "bf16", "B=16 H=16 S=1024 K=64 D=1024", "B=2 H=2 S=16 K=8 D=16", KERNELS),
    Race("mlp", "f32", *MLP, ()),
    Race("all_reduce", "f32", f"n={1 << 26}", "n=4096", (), ranks=2),
]


class ContestantError(Exception):
    pass


class Bench:
    def __init__(self, spmdrun: str, gpus: int, is_real: bool) -> None:
        self.spmdrun, self.gpus, self.is_real = spmdrun, gpus, is_real
        self.deadline = time.monotonic() + TOTAL_SECONDS
        self.device = "cuda" if is_real else "cpu"
        self.failures = 0
        try:
            probe = f"import torch; torch.ones(1, device='{self.device}'); print(torch.__version__)"
            print("PyTorch", self.run([sys.executable, "-c", probe], 1).strip(), "on", self.device)
            self.has_pytorch = True
        except ContestantError as error:
            print(f"PyTorch does not run, so nothing is compared with it: {error}")
            self.has_pytorch = False

    def run(self, command: list[str], gpus: int, off: str = "") -> str:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")[:gpus]
        settings = {"CUDA_VISIBLE_DEVICES": ",".join(visible), "SPMDRUN_GPU_OFF": off}
        if not self.is_real:
            settings["SPMDRUN_STAND_IN_DEVICES"] = str(gpus)
        try:
            done = subprocess.run(
                command,
                env={**os.environ, **settings},
                timeout=max(0, self.deadline - time.monotonic()),
                capture_output=True,
                text=True,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise ContestantError(f"the benchmark's {TOTAL_SECONDS} seconds ran out") from None
        if done.returncode != 0:
            raise ContestantError(f"exit status {done.returncode}\n{(done.stderr or done.stdout).strip()[-1500:]}")
        return done.stdout

    def sizes(self, race: Race) -> list[str]:
        return (race.sizes if self.is_real else race.rehearsal_sizes).split()

    def seconds_of(self, race: Race, contestant: str) -> float:
        if contestant in ("PyTorch", "a copy"):
            name = race.workload if contestant == "PyTorch" else "copy"
            script = [sys.executable, str(HERE / "in_pytorch_on_gpu.py"), self.device, name, race.dtype, str(REPEAT)]
            return float(self.run(script + self.sizes(race), race.gpus).split()[-1])
        options = f"--backend cuda --no-verify --json - --repeat {REPEAT} --ranks {race.ranks} --dtype {race.dtype}"
        settings = [word for size in self.sizes(race) for word in ("--set", size)]
        command = [self.spmdrun, str(workload(race.workload)), *options.split(), *settings]
        report = json.loads(self.run(command, race.gpus, contestant if contestant in FEATURES else ""))
        return float(report["timing"]["median_seconds"])

    def medians(self, race: Race, title: str) -> dict[str, float]:
        """Rivals for a goal take turns for several rounds. One that fails is reported, and has 0."""
        rivals = sorted({"PyTorch", race.rival}) if race.rival and self.has_pytorch else []
        seconds: dict[str, list[float]] = {name: [] for name in ("spmdrun", *rivals, *race.features)}
        for turn in range(ROUNDS if race.goal and self.is_real else 1):
            for name in [name for name in seconds if turn == 0 or (name in ("spmdrun", race.rival) and seconds[name])]:
                try:
                    seconds[name].append(self.seconds_of(race, name))
                except ContestantError as error:
                    print(f"{title}, {name}: {error}", file=sys.stderr)
                    self.failures += 1
                    seconds[name] = []
        return {name: statistics.median(taken or [0]) for name, taken in seconds.items()}

    def print_race(self, race: Race) -> None:
        title = f"`{race.workload}` {race.dtype} {' '.join(self.sizes(race))}"
        title += f", {race.ranks} ranks on {race.gpus}" if race.ranks > 1 else ""
        if race.gpus > self.gpus:
            print_row(title, f"not run: it needs {race.gpus} GPUs", *[""] * (len(FEATURES) + 4))
            return
        seconds = self.medians(race, title)
        ratio = seconds["spmdrun"] / seconds[race.rival] if seconds.get(race.rival) else 0
        verdict = "not measured" if not ratio or not self.is_real else "met" if ratio <= race.goal else "missed"
        cells = {name: duration(median) if median else "failed" for name, median in seconds.items()}
        print_row(
            title,
            *(cells.get(name, "") for name in ("spmdrun", *FEATURES, "PyTorch", "a copy")),
            f"{ratio:.3g} of {race.rival}" if ratio else "",
            f"{race.goal}: {verdict}" if race.goal else "",
        )


def main(spmdrun: str, gpus: str, kind: str) -> int:
    bench = Bench(spmdrun, int(gpus), kind == "real")
    print_heading("workload", "spmdrun", *(f"no {name}" for name in FEATURES), "PyTorch", "a copy", "ratio", "goal")
    for race in RACES:
        bench.print_race(race)
    if not bench.is_real:
        print("\nThis was a rehearsal on the stand-in. Nothing ran on a GPU, and these times mean nothing.")
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
