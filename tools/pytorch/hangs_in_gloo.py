"""Runs the pitfalls that hang, their mended twins and some right programs in torch.distributed (gloo, on loopback).

Each has a transcription here. A job hangs if a rank is still running at the deadline. Ranks that have finished stay
alive, as they would if they had other work: if they exited, gloo would tell their peers of a closed connection.
spmdrun has to say `would-hang` of just the programs that hang, and of these, for which the table gives the reason:

- A recv for more bytes than were sent finishes in gloo. The rest of its buffer is never written, so it gives garbage.
- A recv for fewer bytes than were sent does not hang either: gloo aborts the receiving process.
- Ranks that decide alone whether to call finish as long as their inputs agree, and hang on the first that do not.

Gloo buffers no send, so a ring in which all send first hangs even with 4 bytes.
A missing wait and calls that pair up crosswise hang in neither, and give wrong values.
Usage: tools/pytorch/python tools/pytorch/hangs_in_gloo.py
"""

import argparse
import enum
import json
import math
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import command
import torch
import torch.distributed as dist

RANKS = 4
START_SECONDS = 60
LARGE = 1 << 20  # elements
TOTAL = RANKS * (RANKS + 1) // 2  # of rank + 1

# A rank's script, given its rank. It says whether that rank's result is right.
Script = Callable[[int], bool]


class Outcome(enum.StrEnum):
    """From the worst to the best. An abort comes first, since it makes the other ranks raise."""

    ABORTS = "aborts"
    RAISES = "raises"
    HANGS = "hangs"
    WRONG_VALUES = "wrong values"
    FINISHES = "finishes"


def own(rank: int, elements: int = 5) -> torch.Tensor:
    return torch.full([elements], rank + 1.0)


def summed(x: torch.Tensor, group: dist.ProcessGroup | None = None) -> torch.Tensor:
    x = x.clone()
    dist.all_reduce(x, group=group)
    return x


def all_are(x: torch.Tensor, value: float) -> bool:
    return bool((x == value).all())


def log_on_rank_0(rank: int, mended: bool) -> bool:
    loss = own(rank, 1)
    dw = summed(own(rank))
    if mended:
        loss = summed(loss)
    if rank == 0:
        return all_are(loss if mended else summed(loss), TOTAL)
    return all_are(dw, TOTAL)


def loop_over_own_rows(rank: int, mended: bool) -> bool:
    rows = torch.ones(23, 5).chunk(RANKS)[rank]
    return all_are(summed(rows.sum(0)) if mended else torch.stack([summed(row) for row in rows]).sum(0), 23)


def ring(rank: int, mended: bool, elements: int = LARGE) -> bool:
    right, left = (rank + 1) % RANKS, (rank - 1) % RANKS
    total = block = own(rank, elements)
    for _ in range(RANKS - 1):
        incoming = torch.empty_like(block)
        if mended:
            sending = dist.isend(block, right)
            dist.recv(incoming, left)
            assert sending is not None
            sending.wait()
        else:
            dist.send(block, right)
            dist.recv(incoming, left)
        total, block = total + incoming, incoming
    return all_are(total, TOTAL)


def sum_over_two_groups(rank: int, mended: bool) -> bool:
    dp, tp = divmod(rank, 2)
    dp_groups = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    tp_groups = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])]
    groups = [dp_groups[tp], tp_groups[dp]]
    squares = own(rank, 1)
    for group in groups if mended or dp == tp else reversed(groups):
        squares = summed(squares, group)
    return all_are(squares, TOTAL)


def pipeline(rank: int, batch: torch.Tensor, buffer: torch.Tensor) -> bool:
    """Each stage adds 1 to a batch of zeros, and sends on as many rows as it has, in the batch's type."""
    if rank > 0:
        dist.recv(buffer, rank - 1)
    h = (buffer if rank > 0 else batch) + 1
    if rank < RANKS - 1:
        dist.send(h.to(batch.dtype), rank + 1)
    return all_are(h, rank + 1)


def unwritten(rows: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.full([rows, 5], math.nan, dtype=dtype)


def receive_a_shape(rank: int, mended: bool, rows: int = 3) -> bool:
    return pipeline(rank, torch.zeros(rows, 5), unwritten(rows if mended else 8))


def receive_a_type(rank: int, mended: bool) -> bool:
    return pipeline(
        rank, torch.zeros(3, 5, dtype=torch.bfloat16), unwritten(3, torch.bfloat16 if mended else torch.float32)
    )


def skip_a_batch(rank: int, mended: bool, overflows: bool = True) -> bool:
    loss = torch.tensor(math.inf if overflows and rank == 2 else 1.0)
    dw = torch.zeros(5)
    if (summed(loss) if mended else loss).isfinite():
        dw = summed(own(rank))
    return all_are(dw, 0 if overflows else TOTAL)


def update(rank: int, mended: bool) -> bool:
    if rank == RANKS - 1:
        time.sleep(0.5)  # one slow rank decides the race
    dw = own(rank)
    work = dist.all_reduce(dw, async_op=True)
    assert work is not None
    if mended:
        work.wait()
    return all_are(dw, TOTAL)


def sum_metrics(rank: int, mended: bool) -> bool:
    metrics = {"loss": own(rank, 1), "accuracy": 10 * own(rank, 1)}
    for name in sorted(metrics) if mended or rank == 0 else metrics:
        dist.all_reduce(metrics[name])
    return all_are(metrics["loss"], TOTAL) and all_are(metrics["accuracy"], 10 * TOTAL)


def ring_in_turns(rank: int) -> bool:
    right, left = (rank + 1) % RANKS, (rank - 1) % RANKS
    total = block = own(rank, LARGE)
    for _ in range(RANKS - 1):
        incoming = torch.empty_like(block)
        if rank == 0:
            dist.recv(incoming, left)
        dist.send(block, right)
        if rank != 0:
            dist.recv(incoming, left)
        total, block = total + incoming, incoming
    return all_are(total, TOTAL)


def call_on_two_lines(rank: int) -> bool:
    if rank == 0:
        return all_are(summed(own(rank)), TOTAL)
    return all_are(summed(own(rank)), TOTAL)


def dropless_experts(rank: int) -> bool:
    """Expert e multiplies by e + 1. No token chooses the last one."""
    x = torch.arange(8.0) + 8 * rank
    chosen = (x.long() ** 2 % RANKS + rank % 2).sort().values
    counts = chosen.bincount(minlength=RANKS)
    received = torch.empty_like(counts)
    dist.all_to_all_single(received, counts)
    inbox, answers = torch.empty(int(received.sum())), torch.empty_like(x)
    dist.all_to_all_single(inbox, x, received.tolist(), counts.tolist())
    dist.all_to_all_single(answers, inbox * (rank + 1), counts.tolist(), received.tolist())
    return torch.equal(answers, x * (chosen + 1))


@dataclass(frozen=True)
class Case:
    program: str
    script: Script
    inputs: str = ""
    # What gloo does in place of hanging, where spmdrun says `would-hang`, and why.
    instead: tuple[Outcome, str] | None = None


def twins(
    name: str, script: Callable[..., bool], inputs: str = "", instead: tuple[Outcome, str] | None = None
) -> list[Case]:
    return [
        Case(f"programs/pitfalls/{name}.yaml", partial(script, mended=False), inputs, instead),
        Case(f"programs/pitfalls/{name}_mended.yaml", partial(script, mended=True), inputs),
    ]


CASES = [
    *twins("only_rank_0_logs", log_on_rank_0),
    *twins("unequal_step_counts", loop_over_own_rows),
    *twins("all_send_first", ring, "4 MiB"),
    *twins("all_send_first", partial(ring, elements=1), "4 bytes"),
    *twins("groups_in_opposite_orders", sum_over_two_groups),
    *twins("recv_of_another_shape", receive_a_shape, "3 rows into 8", (Outcome.WRONG_VALUES, "5 rows stay unwritten")),
    *twins("recv_of_another_shape", partial(receive_a_shape, rows=9), "9 rows into 8", (Outcome.ABORTS, "too long")),
    *twins("recv_of_another_type", receive_a_type, "bf16 into f32", (Outcome.WRONG_VALUES, "the bytes are misread")),
    *twins("skips_a_batch_alone", skip_a_batch, "one loss is inf"),
    *twins(
        "skips_a_batch_alone",
        partial(skip_a_batch, overflows=False),
        "all are finite",
        (Outcome.FINISHES, "only because these inputs agree"),
    ),
    *twins("update_before_wait", update, "one rank is slow"),
    *twins("metrics_in_another_order", sum_metrics),
    Case("tools/pytorch/no_hang/ring_in_turns.yaml", ring_in_turns, "4 MiB"),
    Case("tools/pytorch/no_hang/one_call_on_two_lines.yaml", call_on_two_lines),
    Case("programs/schemes/43_dropless_experts.yaml", dropless_experts, "forward only"),
]

OUTCOME_OF_VERDICT = {
    "verified": Outcome.FINISHES,
    "mismatch": Outcome.WRONG_VALUES,
    "missing-wait": Outcome.WRONG_VALUES,
    "would-hang": Outcome.HANGS,
}


def be_rank(rank: int, script: Script, scratch: Path, parent: Connection) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with (scratch / f"{rank}.log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    dist.init_process_group("gloo", store=dist.FileStore(str(scratch / "store")), rank=rank, world_size=RANKS)
    dist.barrier()
    parent.send(None)
    try:
        parent.send(Outcome.FINISHES if script(rank) else Outcome.WRONG_VALUES)
    except RuntimeError:
        parent.send(Outcome.RAISES)
    signal.pause()


def outcomes_within(seconds: float, pipes: list[Connection]) -> list[Outcome | None]:
    """The next message of each rank, or what its silence means."""
    deadline = time.monotonic() + seconds
    outcomes: list[Outcome | None] = []
    for pipe in pipes:
        try:
            outcomes.append(pipe.recv() if pipe.poll(max(deadline - time.monotonic(), 0)) else Outcome.HANGS)
        except EOFError:
            outcomes.append(Outcome.ABORTS)
    return outcomes


def run_in_gloo(script: Script, seconds: float) -> tuple[Outcome, list[int]]:
    """The worst outcome of any rank, and the ranks that have it."""
    context = multiprocessing.get_context("fork")
    processes, pipes = [], []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        try:
            for rank in range(RANKS):
                ours, theirs = context.Pipe(duplex=False)
                process = context.Process(target=be_rank, args=(rank, script, scratch, theirs))
                process.start()
                processes.append(process)
                pipes.append(ours)
                theirs.close()
            if any(outcomes_within(START_SECONDS, pipes)):
                logs = "".join(path.read_text() for path in scratch.glob("*.log"))
                raise RuntimeError(f"gloo did not start:\n{logs}")
            outcomes = outcomes_within(seconds, pipes)
        finally:
            for process in processes:
                process.kill()
                process.join()
        for rank, outcome in enumerate(outcomes):
            # A fault in a transcription also closes the pipe, and must not pass for gloo's abort.
            if outcome == Outcome.ABORTS and processes[rank].exitcode != -signal.SIGABRT:
                raise RuntimeError(f"rank {rank} failed:\n{(scratch / f'{rank}.log').read_text()}")
    worst = next(outcome for outcome in Outcome if outcome in outcomes)
    return worst, [rank for rank, outcome in enumerate(outcomes) if outcome == worst]


def verdict_of(spmdrun: str, program: Path) -> str:
    """The verdict, or the code of a refusal."""
    options = ["--backend", "cpu", "--fix-time", "0", "--json", "-"]
    done = subprocess.run([spmdrun, str(program), *options], capture_output=True, text=True, check=False)
    report = json.loads(done.stdout)
    return str(report["diagnostics"][0]["code"] if report["verdict"] == "refused" else report["verdict"])


def print_row(program: str, inputs: str, verdict: str, gloo: str, remark: str) -> None:
    print(f"{program:34}{inputs:18}{verdict:14}{gloo:26}{remark}".rstrip(), flush=True)


def agrees(case: Case, spmdrun: str, seconds: float) -> bool:
    program = command.ROOT / case.program
    verdict = verdict_of(spmdrun, program)
    outcome, ranks = run_in_gloo(case.script, seconds)
    expected, remark = OUTCOME_OF_VERDICT.get(verdict), "agree"
    if expected == Outcome.HANGS and case.instead:
        expected, remark = case.instead[0], f"no hang: {case.instead[1]}"
    where = "" if outcome == Outcome.FINISHES else f" on {','.join(map(str, ranks))}"
    print_row(program.stem, case.inputs, verdict, outcome + where, remark if outcome == expected else "DISAGREE")
    return outcome == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--deadline", type=float, default=5, help="the seconds after which a job counts as hanging")
    command.add_option(parser)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__}, gloo, {RANKS} ranks, a deadline of {arguments.deadline:g} s")
    print_row("program", "gloo's inputs", "spmdrun", "gloo, and on which ranks", "")
    results = [agrees(case, arguments.spmdrun, arguments.deadline) for case in CASES]
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
