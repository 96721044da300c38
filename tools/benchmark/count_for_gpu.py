"""Counts what generated kernels cost, with no GPU: bytes in the emulator, and instructions in NVRTC's machine code.

Usage: count_for_gpu.py SPMDRUN_STAND_IN NVDISASM

The first is //tests/interpreter/backends/cuda:spmdrun_stand_in, and the second comes with `pip install
nvidia-cuda-nvdisasm`.
"""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from processes import print_heading, print_row, workload

BYTES = {"f32": 4, "bf16": 2}
ELEMENTS = 1 << 18
LENGTHS = (128, 768, 4096, 16384, 32768, 131072)

# The products stand for the rest of a model. They keep the two passes apart, and the emulator does not count cuBLAS.
PROGRAM = """
mesh: 1
inputs:
  x: {{shape: [{rows}, {length}], placement: replicated}}
  w: {{shape: [{length}, 2], placement: replicated}}
steps:
  - z: {operation}(x) @ w
  - dx: grad(sum(z), x)
outputs: [{outputs}]
"""


@dataclass
class Tally:
    kernels: int
    threads: int
    moved: int


def tally_of(stand_in: str, program: Path, folder: str, *options: str) -> Tally:
    """The machine code goes into `folder`, which is also the cache."""
    settings = {"SPMDRUN_GPU_GENERATE": "always", "SPMDRUN_STAND_IN_TALLY": "1", "SPMDRUN_GPU_OFF": ""}
    settings |= {"SPMDRUN_STAND_IN_CUBINS": folder, "XDG_CACHE_HOME": folder}
    command = [stand_in, str(program), "--backend", "cuda", "--no-verify", "--ranks", "1", *options]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    counts = re.search(r"(\d+) kernels ran, .* with (\d+) threads that moved (\d+) bytes", done.stderr)
    if done.returncode != 0 or counts is None:
        raise SystemExit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")
    return Tally(*map(int, counts.groups()))


def traffic_ratios(stand_in: str, operation: str, dtype: str, length: int) -> tuple[float, float]:
    """The forward pass has to read one tensor and write one. The backward pass has to read two and write one."""
    rows = ELEMENTS // length
    moved = []
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "program.yaml"
        for outputs in ("z", "z, dx"):
            text = PROGRAM.format(rows=rows, length=length, operation=operation, outputs=outputs)
            program.write_text(text if "dx" in outputs else re.sub(r"  - dx.*\n", "", text))
            moved.append(tally_of(stand_in, program, folder, "--dtype", dtype).moved)
    tensor = rows * length * BYTES[dtype]
    return moved[0] / (2 * tensor), (moved[1] - moved[0]) / (3 * tensor)


def instructions_of_chain(stand_in: str, nvdisasm: str, dtype: str) -> float:
    """The kernel has no loop, so a thread runs each instruction up to the last EXIT once at most."""
    with tempfile.TemporaryDirectory() as folder:
        tally = tally_of(stand_in, workload("chain"), folder, "--dtype", dtype, "--set", f"n={ELEMENTS}")
        listing = subprocess.check_output([nvdisasm, "-c", f"{folder}/1.cubin"], text=True)
    instructions = re.findall(r"^\s+/\*[0-9a-f]{4}\*/\s+(.*);", listing[: listing.rindex("EXIT") + 6], re.MULTILINE)
    if tally.kernels != 1 or any(re.search(r"\b(BRA|CALL)", instruction) for instruction in instructions):
        raise SystemExit("the chain is not one kernel without branches, so its listing does not say what runs")
    return len(instructions) * tally.threads / ELEMENTS


def main(stand_in: str, nvdisasm: str) -> None:
    print("Bytes moved in global memory, over the least possible: forward, and backward.")
    print_heading("elements in a row", *(f"{length:,}" for length in LENGTHS))
    for operation in ("softmax", "layer_norm", "rms_norm"):
        for dtype in BYTES:
            ratios = [traffic_ratios(stand_in, operation, dtype, length) for length in LENGTHS]
            print_row(f"`{operation}`, {dtype}", *(f"{forward:.2f}, {backward:.2f}" for forward, backward in ratios))
    print_heading("`chain` on sm_90", "SASS instructions an element")
    for dtype in BYTES:
        print_row(dtype, f"{instructions_of_chain(stand_in, nvdisasm, dtype):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
