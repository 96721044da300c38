"""Right and wrong scripts, each made by editing one in scripts/, with what the check has to say about it.

An edit replaces the one place where a text stands. `# here` marks the line at which the error has to be.
"""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path

SCRIPTS = Path(__file__).parent / "scripts"
MARKS = "import spmdrun.torch as spmd\n"


@dataclass
class Case:
    name: str
    base: str
    edits: dict = field(default_factory=dict)
    outcome: str = "verified"  # or the verdict and the code of the error
    says: str = ""
    ranks: int = 2

    def text(self):
        text = (SCRIPTS / f"{self.base}.py").read_text()
        for old, new in self.edits.items():
            assert text.count(old) == 1, f"{self.name}: {old!r}"
            line = text[text.rfind("\n", 0, text.index(old)) + 1 :]
            indent = line[: len(line) - len(line.lstrip(" "))]
            text = text.replace(old, textwrap.indent(new, indent).removeprefix(indent))
        return (MARKS if "spmd." in text and MARKS not in text else "") + text


DIFFERS = "mismatch differs-from-one-device"
HANGS = "refused would-hang"
UNKNOWN = "inconclusive unknown-data"
GUESSED = "inconclusive guessed-join"
EQUAL = "inconclusive equal-data"
RUNS_DIFFER = "inconclusive runs-differ"

WRAP = "model = DistributedDataParallel(net, device_ids=[device])"
LOSS = "loss = nn.functional.cross_entropy(model(x), y)"
ADAM = "optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)"
BATCH_NORM = {"nn.Tanh()": "nn.BatchNorm1d(10)"}
DDP = [
    Case("ddp", "data_parallel"),
    Case("ddp_on_3", "data_parallel", ranks=3),
    Case("scaled_lr", "data_parallel", {"lr=0.02": "lr=0.02 * world"}),
    Case(
        "schedule_by_length",
        "data_parallel",
        {"loss.backward()": "(loss / len(loader)).backward()", "rows, 4,": "rows, 12 // 2,"},
    ),
    Case("global_batch", "data_parallel", {"rows, 4,": "rows, 8 // world,"}),
    Case("sync_batch_norm", "data_parallel", BATCH_NORM | {"(net,": "(nn.SyncBatchNorm.convert_sync_batchnorm(net),"}),
    Case("batch_norm", "data_parallel", BATCH_NORM | {LOSS: LOSS + "  # here"}, DIFFERS, "SyncBatchNorm"),
    Case(
        "grad_scaler",
        "data_parallel",
        {
            "loss.backward()": "scaler = torch.amp.GradScaler()\nscaler.scale(loss).backward()",
            "optimizer.step()": "scaler.step(optimizer)\nscaler.update()\ntorch.cuda.synchronize()",
        },
    ),
    Case(
        "compression_hook",
        "data_parallel",
        {
            ADAM: "from torch.distributed.algorithms.ddp_comm_hooks import default_hooks\n"
            "model.register_comm_hook(None, default_hooks.fp16_compress_hook)\n" + ADAM
        },
    ),
    Case(
        "compiled", "data_parallel", {ADAM: "model = torch.compile(model)\n" + ADAM.replace("02)", "02, fused=True)")}
    ),
    Case(
        "zero_redundancy",
        "data_parallel",
        {
            ADAM: "from torch.distributed.optim import ZeroRedundancyOptimizer\n"
            "optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.02)"
        },
    ),
    Case(
        "checkpointed",
        "data_parallel",
        {"model(x), y)": "torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False), y)"},
    ),
    Case(
        "accumulated",
        "data_parallel",
        {"optimizer.zero_grad()": "optimizer.zero_grad()\nwith model.no_sync():\n    model(x * 2).mean().backward()"},
    ),
    Case("never_synced", "data_parallel", {"bfloat16):": "bfloat16), model.no_sync():"}, DIFFERS, "no_sync"),
    Case("goes_round_ddp", "data_parallel", {"model(x)": "model.module(x)"}, DIFFERS, "model.module"),
    Case("summed_loss", "data_parallel", {"(x), y)": '(x), y, reduction="sum")'}, DIFFERS, "loss that is a sum"),
    Case(
        "divided_twice", "data_parallel", {"loss.backward()": "(loss / world).backward()"}, DIFFERS, "already divided"
    ),
    Case("mean_of_means", "data_parallel", {"(x), y)": "(x), y, ignore_index=1)  # here"}, DIFFERS, "mean of means"),
    Case(
        "token_mean",
        "data_parallel",
        {
            LOSS: "count = (y != 1).sum()\ndist.all_reduce(count)\n"
            'loss = nn.functional.cross_entropy(model(x), y, ignore_index=1, reduction="sum") * world / count'
        },
    ),
    Case(
        "hidden_by_clipping",
        "data_parallel",
        {
            "(x), y)": '(x), y, reduction="sum")',
            "optimizer.step()": "norm = torch.cat([p.grad.flatten() for p in net.parameters()]).norm()\n"
            "for p in net.parameters():\n    p.grad.div_(norm)\noptimizer.step()",
        },
        "mismatch hidden-fault",
        "until clipping hides",
    ),
    Case("no_sampler", "data_parallel", {"sampler=DistributedSampler(rows), ": ""}, EQUAL, "DistributedSampler"),
    Case(
        "one_shard_for_all",
        "data_parallel",
        {"Sampler(rows)": "Sampler(rows, world, 0)", "nn.Dropout(0.2), ": ""},
        EQUAL,
    ),
    Case(
        "padded_sampler",
        "data_parallel",
        {"randn(48": "randn(15", "(48,)": "(15,)", "in loader:": "in loader:  # here"},
        "inconclusive repeated-rows",
        "drop_last",
    ),
    Case(
        "dropped_last",
        "data_parallel",
        {"randn(48": "randn(17", "(48,)": "(17,)", "r(rows)": "r(rows, drop_last=True)"},
    ),
    Case("fixed_batch_size", "data_parallel", {"model(x)": "model(x.view(4, 6))"}, GUESSED, "len(x)"),
    Case(
        "micro_batches_by_world",
        "data_parallel",
        {
            "for x, y in loader:": "for i, (x, y) in enumerate(loader):",
            "optimizer.zero_grad()": "count = 2 // world",
            "loss.backward()": "(loss / count).backward()",
            "optimizer.step()": "if (i + 1) % count == 0:\n    optimizer.step()\n    optimizer.zero_grad()",
        },
        RUNS_DIFFER,
        "micro-batches",
    ),
    Case(
        "uneven_batches",
        "data_parallel",
        {"in loader:": "in list(loader)[: 4 - rank]:", "loss.backward()": "loss.backward()  # here"},
        HANGS,
        "equally many batches",
    ),
    Case(
        "unused_parameters",
        "data_parallel",
        {
            WRAP: "net.spare = nn.Parameter(torch.ones(2))\n"
            + WRAP.replace("])", "], find_unused_parameters=True, gradient_as_bucket_view=True)")
        },
    ),
    Case(
        "frozen_layer",
        "data_parallel",
        {WRAP: "net[0].requires_grad_(False)\n" + WRAP.replace("])", "], static_graph=True)")},
    ),
    Case(
        "joined_early",
        "data_parallel",
        {
            "for x, y in loader:": (
                "def batches():\n"
                "    with model.join():\n"
                "        yield from list(loader)[: 4 - rank]\n"
                "for x, y in batches():"
            )
        },
    ),
    Case(
        "evaluates_on_rank_0",
        "data_parallel",
        {
            "optimizer.step()": (
                "optimizer.step()\n"
                "if rank == 0:\n"
                "    with torch.no_grad():\n"
                "        print(net(torch.randn(3, 6)), loss.item())"
            )
        },
    ),
    Case(
        "lbfgs",
        "data_parallel",
        {
            ADAM: "optimizer = torch.optim.LBFGS(model.parameters(), max_iter=1)",
            "nn.Dropout(0.2), ": "",
            "loss.backward()": "",
            "optimizer.step()": "optimizer.step(lambda: (loss.backward(), loss)[1])",
        },
    ),
    Case("endless", "data_parallel", {"in loader:": "in (batch for _ in iter(int, 1) for batch in loader):"}),
]

DATA = "x = torch.randn(12, 6).chunk(world)[rank]"
REDUCE = "for p in model.parameters():\n        dist.all_reduce(p.grad)\n        p.grad /= world"
SGD = "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)"
OWN_SEED = {SGD: SGD + "\ntorch.manual_seed(rank + 1)"}
NUMPY = 'x = torch.from_numpy(__import__("numpy").random.rand(4, 6).astype("float32"))'
FLAT_ZERO = {
    SGD: "flat = nn.utils.parameters_to_vector(model.parameters()).detach()\n"
    "flat = nn.functional.pad(flat, (0, -len(flat) % world))\n"
    "mine = nn.Parameter(flat.chunk(world)[rank].clone())\noptimizer = torch.optim.Adam([mine], lr=0.1)",
    "optimizer.zero_grad()": "model.zero_grad()",
    REDUCE: "all = torch.cat([p.grad.flatten() for p in model.parameters()])\nmine.grad = torch.empty_like(mine)\n"
    "dist.reduce_scatter_tensor(mine.grad, nn.functional.pad(all, (0, len(flat) - len(all))) / world)",
}
GATHER = "\ndist.all_gather_into_tensor(flat, mine.detach())\nnn.utils.vector_to_parameters(flat, model.parameters())"
CONTRAST = "z = model(x)\neveryone = {}\nloss = (z @ everyone.T).logsumexp(1).mean()"
BY_HAND = [
    Case("by_hand", "by_hand"),
    Case(
        "not_divided",
        "by_hand",
        {"p.grad /= world": "", "reduce(p.grad)": "reduce(p.grad)  # here"},
        DIFFERS,
        "divided",
    ),
    Case("not_reduced", "by_hand", {REDUCE: "pass"}, DIFFERS, "missing all_reduce"),
    Case(
        "one_left_out", "by_hand", {"in model.parameters():": "in list(model.parameters())[1:]:"}, DIFFERS, "0.weight"
    ),
    Case("reduces_a_copy", "by_hand", {"reduce(p.grad)": "reduce(p.grad.clone())"}, DIFFERS),
    Case(
        "not_broadcast",
        "by_hand",
        {
            "torch.manual_seed(0)": "torch.manual_seed(rank)",
            "(10, 2))": "(10, 2))  # here",
            SGD: SGD + "\ntorch.manual_seed(0)",
        },
        "mismatch replicas-differ",
        "broadcast",
    ),
    Case(
        "broadcast_from_last",
        "by_hand",
        {"torch.manual_seed(0)": "", SGD: SGD + "\nfor p in model.parameters():\n    dist.broadcast(p.data, world - 1)"}
        | {DATA: "x = torch.randn(4, 6)"},
    ),
    Case("strided_rows", "by_hand", {".chunk(world)[rank]": "[rank::world]"}),
    Case("strided_rows_with_dropout", "by_hand", {".chunk(world)[rank]": "[rank::world]", "Tanh": "Dropout"}, GUESSED),
    Case(
        "rows_dropped", "by_hand", {DATA: "n = 13 // world\nx = torch.randn(13, 6)[rank * n : rank * n + n]"}, DIFFERS
    ),
    Case("uneven_rows", "by_hand", {"(12, 6)": "(13, 6)"}, DIFFERS),
    Case("rows_by_world", "by_hand", {"(12, 6)": "(4 * world, 6)"}),
    Case("rows_by_rank", "by_hand", {".chunk(world)[rank]": "[rank * 4 : rank * 4 + 4]"}, UNKNOWN, "spmd.input"),
    Case("rows_plus_rank", "by_hand", {".chunk(world)[rank]": " + rank"}, UNKNOWN),
    Case("marked_rows", "by_hand", {DATA: 'x = spmd.input(torch.randn(4, 6) + rank, "sharded(0)")'}),
    Case("numpy_rows", "by_hand", {DATA: NUMPY + "  # here"}, UNKNOWN, "outside PyTorch"),
    Case("marked_numpy_rows", "by_hand", {DATA: NUMPY + '\nspmd.input(x, "sharded(0)")'}),
    Case("wrong_with_mark", "by_hand", {DATA: NUMPY + '\nspmd.input(x, "sharded(0)")', "p.grad /= world": ""}, DIFFERS),
    Case(
        "listed_rows",
        "by_hand",
        {"torch.randn(12, 6).chunk(world)[rank]": "torch.tensor(torch.randn(12, 6).tolist()[rank::world])"},
    ),
    Case("own_seeds", "by_hand", OWN_SEED | {DATA: "x = torch.randn(4, 6)"}),
    Case("own_seeds_and_wrong", "by_hand", OWN_SEED | {DATA: "x = torch.randn(4, 6)", "p.grad /= world": ""}, DIFFERS),
    Case("own_data_set", "by_hand", OWN_SEED | {DATA: "x = torch.randn(20, 6)[:4]"}, GUESSED),
    Case(
        "time_first",
        "by_hand",
        OWN_SEED | {DATA: "x = torch.randn(5, 4, 6)", "model(x)": "model(x).cumsum(0)"},
        GUESSED,
    ),
    Case(
        "random_offsets",
        "by_hand",
        {SGD: SGD + "\ndata = torch.randn(99)\ntorch.manual_seed(rank + 1)"}
        | {DATA: "x = torch.stack([data[i : i + 6] for i in torch.randint(90, (4,))])"},
    ),
    Case("same_rows", "by_hand", {".chunk(world)[rank]": "  # here"}, EQUAL),
    Case("same_short_rows", "by_hand", {DATA: "x = torch.randn(12 // world, 6)"}, EQUAL),
    Case("same_rows_summed", "by_hand", {".chunk(world)[rank]": "", "p.grad /= world": ""}, DIFFERS),
    Case("local_negatives", "by_hand", {"loss = model(x).square().mean()": CONTRAST.format("z") + "  # here"}, DIFFERS),
    Case(
        "gathered_negatives",
        "by_hand",
        {
            "loss = model(x).square().mean()": "import torch.distributed.nn.functional as f\n"
            + CONTRAST.format("torch.cat(f.all_gather(z))")
        },
    ),
    Case(
        "gathered_without_gradient",
        "by_hand",
        {
            "loss = model(x).square().mean()": CONTRAST.format(
                (
                    "z.new_empty(12, 2)\n"
                    "dist.all_gather_into_tensor(everyone, z.detach())\n"
                    "everyone.chunk(world)[rank][:].data.zero_()\n"
                    "everyone = everyone + nn.functional.pad(z, (0, 0, rank * len(z), 12 - (rank + 1) * len(z)))"
                )
            )
        },
        DIFFERS,
    ),
    Case(
        "clips_before_reducing",
        "by_hand",
        {"loss.backward()": "loss.backward()\nnn.utils.clip_grad_norm_(model.parameters(), 0.01)  # here"},
        DIFFERS,
    ),
    Case("flat_zero", "by_hand", FLAT_ZERO | {"optimizer.step()": "optimizer.step()" + GATHER}, ranks=3),
    Case(
        "flat_zero_never_gathers",
        "by_hand",
        FLAT_ZERO
        | {
            "optimizer.step()": (
                "optimizer.step()\n"
                "flat.chunk(world)[rank].copy_(mine.detach())\n"
                "nn.utils.vector_to_parameters(flat, model.parameters())"
            )
        },
        DIFFERS,
    ),
    Case(
        "owners_in_turn",
        "by_hand",
        {
            SGD: "nn.init.zeros_(model[0].bias)\noptimizer = torch.optim.Adam(list(model.parameters())[rank::world])",
            "optimizer.zero_grad()": "model.zero_grad()",
            "optimizer.step()": (
                "optimizer.step()\nfor i, p in enumerate(model.parameters()):\n    dist.broadcast(p.data, i % world)"
            ),
        },
    ),
    Case(
        "reduces_inside_step",
        "by_hand",
        {
            REDUCE: "pass",
            SGD: SGD
            + (
                "\n"
                "optimizer.register_step_pre_hook(lambda *_: [dist.all_reduce(p.grad, dist.ReduceOp.AVG) "
                "for p in model.parameters()] and None)"
            ),
        },
    ),
    Case(
        "lr_by_rank",
        "by_hand",
        {"lr=0.1": "lr=0.1 + rank", "optimizer.step()": "optimizer.step()  # here"},
        DIFFERS,
        "optimizer",
    ),
    Case(
        "only_rank_0_steps",
        "by_hand",
        {"range(2)": "range(1)", "optimizer.step()": "rank or optimizer.step()"},
        RUNS_DIFFER,
    ),
    Case("never_steps", "by_hand", {"optimizer.step()": ""}, "inconclusive nothing-to-compare", "spmd.output"),
    Case(
        "zeroed_gradients",
        "by_hand",
        {"optimizer.step()": "optimizer.zero_grad()\noptimizer.step()"},
        "inconclusive empty-comparison",
    ),
    Case(
        "true_zero",
        "by_hand",
        {
            "square()": "log_softmax(0).square()",
            "chunk(world)[rank]": "view(4, 3, 6).chunk(world)[rank].transpose(0, 1)",
            "SGD": "Adam",
        },
    ),
    Case("not_a_number", "by_hand", {".square()": ".log()", ".mean()": ".square().mean()"}, "inconclusive not-finite"),
    Case(
        "waits_later",
        "by_hand",
        {
            REDUCE: (
                "for work in [dist.all_reduce(p.grad.div_(world), async_op=True) for p in model.parameters()]:\n"
                "    work.wait()"
            )
        },
    ),
    Case(
        "steps_without_wait",
        "by_hand",
        {REDUCE: "for p in model.parameters():\n    dist.all_reduce(p.grad.div_(world), async_op=True)  # here"},
        "refused missing-wait",
    ),
    Case(
        "raises",
        "by_hand",
        {"loss.backward()": "assert rank == 0, 'no \\x1b luck'  # here\nloss.backward()"},
        "refused script-error",
        "on rank 1",
    ),
    Case(
        "raises_and_cleans_up",
        "by_hand",
        {
            "loss.backward()": (
                "try:\n"
                "    1 / rank  # here\n"
                "except Exception:\n"
                "    dist.destroy_process_group()\n"
                "    raise\n"
                "loss.backward()"
            )
        },
        "refused script-error",
        "ZeroDivisionError",
    ),
    Case(
        "bad_syntax", "by_hand", {"loss.backward()": "loss.backward(]  # here"}, "refused script-error", "SyntaxError"
    ),
    Case("exits", "by_hand", {"loss.backward()": "__import__('os')._exit(7)"}, "refused script-error", "status 7"),
    Case("crashes", "by_hand", {"loss.backward()": "__import__('os').abort()"}, "failed lost-rank"),
    Case(
        "needs_two_ranks",
        "by_hand",
        {SGD: SGD + "\nassert world == 2  # here"},
        "refused not-on-one-device",
        "--reference",
    ),
    Case("huge", "by_hand", {SGD: SGD + "\nnn.Linear(30000, 30000)  # here"}, "refused too-big", "smaller model"),
]

FUSED = {"self.up = nn.Linear(6, 8 // tp)": "self.up = nn.Linear(6, 16 // tp)"} | {
    "h = layers.local_gelu_mlp(h, self.up, self.down)": (
        "gate, h = self.up(h).chunk(2, -1)\nh = self.down(gate.sigmoid() * h)"
    )
}
JOIN = "spmd.input(p, join=lambda parts: torch.cat([part.chunk(2)[i] for i in (0, 1) for part in parts[:2]]))"
RETURN = "return layers.SumOverGroup.apply(h, tp_group) + self.bias"
TENSOR_PARALLEL = [
    Case("megatron", "megatron"),
    Case("megatron_2d", "megatron", ranks=4),
    Case(
        "scaled_by_shard",
        "megatron",
        {
            "model = Block()": (
                "model = Block()\nmodel.down.weight.data /= (8 // tp) ** 0.5\nnn.init.zeros_(model.up.bias)"
            )
        },
        ranks=4,
    ),
    Case(
        "orthogonal_shards",
        "megatron",
        {
            "model = Block()": (
                "model = Block()\n"
                "nn.init.orthogonal_(model.up.weight)\n"
                "nn.init.trunc_normal_(model.down.weight, a=-1, b=1)"
            )
        },
    ),
    Case(
        "no_backward_sum",
        "megatron",
        {"layers.CopyToGroup.apply(self.norm(x), tp_group)": "self.norm(x)"},
        DIFFERS,
        "backward pass",
    ),
    Case(
        "bias_before_sum",
        "megatron",
        {RETURN: "return layers.SumOverGroup.apply(h + self.bias, tp_group)  # here"},
        DIFFERS,
        "bias",
    ),
    Case(
        "fault_in_other_file",
        "megatron",
        {"layers.SumOverGroup.apply": "layers.forgets_to_sum"},
        DIFFERS,
        "partial sum",
    ),
    Case("wrong_group", "megatron", {"group=dp_group)": "group=None)  # here"}, DIFFERS, ranks=4),
    Case("same_rows_along_dp", "megatron", {"10 + rank // tp": "10"}, EQUAL, "along", ranks=4),
    Case(
        "dropout_on_copies",
        "megatron",
        {
            RETURN: (
                "torch.manual_seed(rank)\n"
                "h = layers.SumOverGroup.apply(h, tp_group)\n"
                "h = nn.functional.dropout(h)  # here\n"
                "torch.manual_seed(9)\n"
                "return h + self.bias"
            )
        },
        DIFFERS,
        "seed",
    ),
    Case("fused", "megatron", FUSED, GUESSED, "join=f"),
    Case(
        "fused_and_marked",
        "megatron",
        FUSED | {"model = Block()": "model = Block()\nfor p in model.up.parameters():\n    " + JOIN},
        ranks=4,
    ),
    Case(
        "sliced_whole",
        "megatron",
        {
            "self.up = nn.Linear(6, 8 // tp)": (
                "self.up = nn.Linear(6, 8 // tp, bias=False)\n"
                "self.up.weight.data = torch.randn(8, 6, "
                "generator=torch.Generator().manual_seed(1))[rank::tp].clone()"
            )
        },
        DIFFERS,
    ),
    Case(
        "one_slice_for_all",
        "megatron",
        {
            "self.up = nn.Linear(6, 8 // tp)": (
                "self.up = nn.Linear(6, 8 // tp, bias=False)\n"
                "self.up.weight.data = torch.randn(8, 6, generator=torch.Generator().manual_seed(1))[: 8 "
                "// tp].clone()"
            )
        },
        DIFFERS,
        "no rank has",
    ),
    Case(
        "only_members_make_groups",
        "megatron",
        {
            ("tp_group = [dist.new_group(list(range(i, i + tp))) for i in range(0, world, tp)][rank // tp]"): (
                "tp_group = dist.new_group([rank // 2 * 2, rank // 2 * 2 + 1])  # here"
            )
        },
        HANGS,
        "new_group",
        ranks=4,
    ),
    Case("vocabulary", "vocabulary"),
    Case("vocabulary_with_own_maximum", "vocabulary", {"dist.all_reduce(largest, dist.ReduceOp.MAX)": ""}, DIFFERS),
    Case("vocabulary_without_offset", "vocabulary", {"labels - start": "labels - 0"}, DIFFERS),
    Case("vocabulary_without_mask", "vocabulary", {" * is_mine(tokens)[:, None]": ""}, DIFFERS),
    Case("experts", "experts"),
    Case("experts_not_scaled", "experts", {"p.grad /= world": "pass"}, DIFFERS),
    Case("experts_averaged", "experts", {"p.grad /= world": "dist.all_reduce(p.grad, dist.ReduceOp.AVG)"}, DIFFERS),
    Case(
        "experts_seeded_by_rank", "experts", {"manual_seed(index + 1)": "manual_seed(rank + 10 * index)"}, RUNS_DIFFER
    ),
    Case("pipeline", "pipeline", ranks=3),
    Case(
        "pipeline_drops_gradient",
        "pipeline",
        {"y.backward(gradient)": "y.backward(torch.ones_like(gradient))"},
        DIFFERS,
    ),
    Case(
        "stage_by_rank",
        "pipeline",
        {"torch.manual_seed(0)": "", "*blocks[rank * 6 // world : (rank + 1) * 6 // world]": "blocks[0]"},
        RUNS_DIFFER,
        "same layers",
    ),
]

SHARD = "fsdp.fully_shard(model[1], mesh=mesh)\nfsdp.fully_shard(model, mesh=mesh)"
SAME_TOKENS = {".chunk(world)[rank]": "", "nn.utils.clip_grad_norm_(model.parameters(), 0.1)": ""}
TWO_AXES = {'"cuda", (world,))': '"cuda", (world // 2, 2), mesh_dim_names=("dp", "tp"))'}
SEQUENCE = """plan = {"norm": parallel.SequenceParallel(), "up": parallel.ColwiseParallel(input_layouts=tensor.Shard(1)),
        "down": parallel.RowwiseParallel(output_layouts=tensor.Shard(1))}
parallel.parallelize_module(model[1], mesh, plan)
parallel.parallelize_module(model[0], mesh, parallel.RowwiseParallel(input_layouts=tensor.Replicate(), output_layouts=tensor.Shard(1)))
parallel.parallelize_module(model[2], mesh, parallel.ColwiseParallel(input_layouts=tensor.Shard(1), output_layouts=tensor.Replicate()))"""
SHARDED = [
    Case("fsdp", "sharded", ranks=3),
    Case("fsdp_without_seed", "sharded", {"torch.manual_seed(0)": ""}),
    Case(
        "fsdp_in_bf16",
        "sharded",
        {"(model, mesh=mesh)": "(model, mp_policy=fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32))"},
    ),
    Case(
        "fsdp_from_meta",
        "sharded",
        {
            "model = nn": "with torch.device('meta'):\n    model = nn",
            "optimizer = ": (
                "model.to_empty(device='cuda')\n"
                "torch.manual_seed(rank)\n"
                "for p in model.parameters():\n"
                "    nn.init.normal_(p, std=0.3)\n"
                "optimizer = "
            ),
        },
    ),
    Case("fsdp_on_same_rows", "sharded", {".chunk(world)[rank]": ""}, EQUAL),
    Case(
        "fsdp_leaves_root_out",
        "sharded",
        {"fsdp.fully_shard(model, mesh=mesh)": "", "nn.utils.clip_grad_norm_(model.parameters(), 0.1)": ""},
        DIFFERS,
    ),
    Case(
        "fsdp_with_summed_loss",
        "sharded",
        {".flatten()).b": '.flatten(), reduction="sum").b'},
        DIFFERS,
        "loss that is a sum",
    ),
    Case(
        "fsdp_clips_shards",
        "sharded",
        {
            "nn.utils.clip_grad_norm_(model.parameters(), 0.1)": (
                "norm = nn.utils.get_total_norm([p.grad.to_local() for p in model.parameters()])  # here\n"
                "for p in model.parameters():\n"
                "    p.grad.to_local().div_(norm)"
            )
        },
        DIFFERS,
    ),
    Case("hybrid", "sharded", TWO_AXES, ranks=4),
    Case("dtensor", "sharded", SAME_TOKENS | {SHARD: "parallel.parallelize_module(model[1], mesh, plan)"}),
    Case(
        "dtensor_on_own_rows",
        "sharded",
        {
            "nn.utils.clip_grad_norm_(model.parameters(), 0.1)": "",
            SHARD: "parallel.parallelize_module(model[1], mesh, plan)",
        },
        DIFFERS,
    ),
    Case("sequence_parallel", "sharded", SAME_TOKENS | {SHARD: SEQUENCE}),
    Case(
        "fsdp_over_dtensor",
        "sharded",
        TWO_AXES
        | {
            ".chunk(world)[rank]": '.chunk(mesh["dp"].size())[rank // 2]',
            "nn.utils.clip_grad_norm_(model.parameters(), 0.1)": "",
            SHARD: 'parallel.parallelize_module(model[1], mesh["tp"], plan)\nfsdp.fully_shard(model, mesh=mesh["dp"])',
        },
        ranks=4,
    ),
]

SPAWN = "mp.spawn(train, args=(gpus, 2), nprocs=gpus)"
LAUNCHED = [
    Case("spawned", "spawned", ranks=3),
    Case("spawned_and_wrong", "spawned", {", 2)).backward()": ', 2), reduction="sum").backward()'}, DIFFERS),
    Case("spawned_by_constant", "spawned", {"gpus = torch.cuda.device_count()": "gpus = 8"}),
    Case(
        "started_in_a_loop",
        "spawned",
        {
            SPAWN: (
                "workers = [mp.Process(target=train, args=(i, gpus, 2)) for i in range(gpus)]\n"
                "for each in workers:\n"
                "    each.start()\n"
                "for each in workers:\n"
                "    each.join()"
            )
        },
    ),
    Case(
        "fixed_world_size",
        "spawned",
        {
            SPAWN: "mp.spawn(train, args=(2, 2), nprocs=2)",
            "optimizer.step()": "model.module.bias.grad /= dist.get_world_size() / count\noptimizer.step()",
        },
        RUNS_DIFFER,
        "get_world_size",
    ),
]

TOTAL = 'total = rows.sum(0)\ndist.all_reduce(total)\nspmd.output("total", total)'
RING = "incoming = torch.empty_like(rows)\nright, left = (rank + 1) % world, (rank - 1) % world\n"
CALLS = [
    Case("all_reduce", "collectives"),
    Case(
        "maximum",
        "collectives",
        {"dist.all_reduce(total)": "dist.all_reduce(total, dist.ReduceOp.MAX)  # here"},
        DIFFERS,
    ),
    Case("left_partial", "collectives", {"dist.all_reduce(total)": ""}, DIFFERS, "all_reduce"),
    Case("stated_partial", "collectives", {"dist.all_reduce(total)": "", '", total)': '", total, "partial")'}),
    Case("reduced_to_one", "collectives", {"all_reduce(total)": "reduce(total, 0)", '", total)': '", total, "on(0)")'}),
    Case("wrong_dimension", "collectives", {TOTAL: 'spmd.output("rows", rows, "sharded(1)")'}, DIFFERS, "shape"),
    Case(
        "bad_placement",
        "collectives",
        {'", total)': '", total, "shard(0)")  # here'},
        "refused script-error",
        "not a placement",
    ),
    Case("rank_as_data", "collectives", {"rows.sum(0)": "torch.full((3,), 1.0 + rank)"}, UNKNOWN),
    Case(
        "own_terms",
        "collectives",
        {"total = rows.sum(0)": "torch.manual_seed(rank)\ntotal = torch.randn(3)"},
        GUESSED,
        "partial",
    ),
    Case("marked_terms", "collectives", {"rows.sum(0)": 'spmd.input(torch.full((3,), 1.0 + rank), "partial")'}),
    Case(
        "two_axes",
        "collectives",
        {
            "rows = whole.chunk(world)[rank].clone()": "",
            TOTAL: (
                "n = min(world, 2)\n"
                'dist.init_device_mesh("cpu", (n, n), mesh_dim_names=("a", "b"))\n'
                "block = whole[:5].chunk(n)[rank % n].chunk(n, 1)[rank // n]\n"
                'spmd.output("block", block, {"a": "sharded(1)", "b": "sharded(0)"})'
            ),
        },
        ranks=4,
    ),
    Case(
        "stacked_gather",
        "collectives",
        {
            TOTAL: (
                "parts = rows.new_empty(world, *rows.shape)\n"
                "dist.all_gather_into_tensor(parts, rows)\n"
                'spmd.output("all", parts.flatten(0, 1))'
            )
        },
    ),
    Case(
        "uneven_gather",
        "collectives",
        {
            TOTAL: (
                "parts = [part.clone() for part in whole[:5].chunk(world)]\n"
                "dist.all_gather(parts, parts[rank] * 2)\n"
                'spmd.output("all", torch.cat(parts))'
            )
        },
    ),
    Case(
        "transposed_by_all_to_all",
        "collectives",
        {
            TOTAL: (
                "parts = [torch.empty(6 // world, 6 // world) for _ in range(world)]\n"
                "dist.all_to_all(parts, list(rows.chunk(world, 1)))\n"
                'spmd.output("columns", torch.cat(parts), "sharded(1)")'
            )
        },
        ranks=3,
    ),
    Case(
        "functional",
        "collectives",
        {
            "dist.all_reduce(total)": (
                "import torch.distributed._functional_collectives as f\n"
                'total = f.all_reduce(total, "sum", dist.group.WORLD)'
            )
        },
    ),
    Case(
        "objects",
        "collectives",
        {
            "dist.all_reduce(total)": (
                "parts = [None] * world\n"
                "dist.all_gather_object(parts, total.tolist())\n"
                "total = torch.tensor(parts).sum(0)"
            )
        },
    ),
    Case(
        "shifted",
        "collectives",
        {
            TOTAL: RING
            + (
                "for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, rows, right), "
                "dist.P2POp(dist.irecv, incoming, left)]):\n"
                "    work.wait()\n"
                "    work.wait()\n"
                'spmd.output("sum", incoming.sum(0), "partial")'
            )
        },
        ranks=3,
    ),
    Case(
        "from_any_source",
        "collectives",
        {
            "dist.all_reduce(total)": (
                "part = total.clone()\n"
                "if rank:\n"
                "    dist.send(total, 0)\n"
                "for _ in range(0 if rank else world - 1):\n"
                "    dist.recv(part)\n"
                "    total += part\n"
                "dist.broadcast(total, 0)"
            )
        },
        ranks=3,
    ),
    Case(
        "all_send_first",
        "collectives",
        {TOTAL: RING + "dist.send(rows, right)  # here\ndist.recv(incoming, left)"},
        HANGS,
        "isend",
        ranks=3,
    ),
    Case(
        "other_tag", "collectives", {TOTAL: "dist.recv(rows, 0, tag=1) if rank else dist.send(rows, 1)"}, HANGS, "tag"
    ),
    Case(
        "reads_before_wait",
        "collectives",
        {TOTAL: RING + "dist.isend(rows, right)\ndist.irecv(incoming, left)  # here\nprint(incoming)"},
        "refused missing-wait",
    ),
    Case(
        "overwrites_what_it_sends",
        "collectives",
        {TOTAL: RING + "dist.isend(rows, right)  # here\ndist.irecv(incoming, left).wait()\nrows.zero_()"},
        "refused missing-wait",
    ),
    Case(
        "only_one_calls",
        "collectives",
        {"dist.all_reduce(total)": "if rank == 1:\n    dist.all_reduce(total)  # here"},
        HANGS,
        "rank 0 never calls",
    ),
    Case(
        "other_sizes",
        "collectives",
        {"dist.all_reduce(total)": "dist.all_reduce(total[rank:])  # here"},
        HANGS,
        "5 float elements",
    ),
    Case(
        "other_roots", "collectives", {"dist.all_reduce(total)": "dist.broadcast(total, rank)  # here"}, HANGS, "root 1"
    ),
    Case(
        "crosswise",
        "collectives",
        {
            "dist.all_reduce(total)": (
                "groups = [dist.new_group(), dist.new_group()]\n"
                "for group in groups[:: 1 - 2 * rank]:\n"
                "    dist.all_reduce(total, group=group)  # here"
            )
        },
        HANGS,
        "one order",
    ),
    Case(
        "reduces_a_column",
        "collectives",
        {"dist.all_reduce(total)": "dist.all_reduce(rows[:, 0])  # here"},
        "refused not-contiguous",
    ),
    Case(
        "broadcasts_a_transpose",
        "collectives",
        {"dist.all_reduce(total)": "dist.broadcast(whole if rank else whole.T, 0)  # here"},
        "refused not-contiguous",
    ),
    Case("all_are_transposed", "collectives", {"rows.sum(0)": "(rows.T @ rows.cos()).T"}),
]

CASES = DDP + BY_HAND + TENSOR_PARALLEL + SHARDED + LAUNCHED + CALLS
