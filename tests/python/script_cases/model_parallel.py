"""Tensor, expert and pipeline parallelism by hand."""

from script_cases.case import DIFFERS, EQUAL, GUESSED, HANGS, RUNS_DIFFER, Case

FUSED = {"self.up = nn.Linear(6, 8 // tp)": "self.up = nn.Linear(6, 16 // tp)"} | {
    "h = layers.local_gelu_mlp(h, self.up, self.down)": (
        "gate, h = self.up(h).chunk(2, -1)\nh = self.down(gate.sigmoid() * h)"
    )
}
JOIN = "spmd.input(p, join=lambda parts: torch.cat([part.chunk(2)[i] for i in (0, 1) for part in parts[:2]]))"
RETURN = "return layers.SumOverGroup.apply(h, tp_group) + self.bias"
CASES = [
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
    Case("equal_shards", "megatron", {"manual_seed(1 + rank % tp)": "manual_seed(1)"}, EQUAL, "its own seed"),
    Case(
        "pipelining",
        "pipeline",
        {
            "for _ in range(2):": (
                "from torch.distributed import pipelining\n"
                "part = pipelining.PipelineStage(stage, rank, world, torch.device('cuda', rank))\n"
                "schedule = pipelining.Schedule1F1B(part, 2, nn.functional.mse_loss)\n"
                "for x, y in torch.randn(2, 2, 8, 6):\n"
                "    schedule.step(*[x][rank:], target=y)\n"
                "    optimizer.step()\n"
                "for _ in range(0):"
            )
        },
    ),
    Case("own_rows_in_a_group", "megatron", {"10 + rank // tp": "10 + rank", "randn(4, 6)": "randn(4, 3, 6)"}, DIFFERS),
]
