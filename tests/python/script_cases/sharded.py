"""FSDP2 and DTensor."""

from script_cases.case import DIFFERS, EQUAL, Case

SHARD = "fsdp.fully_shard(model[1], mesh=mesh)\nfsdp.fully_shard(model, mesh=mesh)"
SAME_TOKENS = {".chunk(world)[rank]": "", "nn.utils.clip_grad_norm_(model.parameters(), 0.1)": ""}
TWO_AXES = {'"cuda", (world,))': '"cuda", (world // 2, 2), mesh_dim_names=("dp", "tp"))'}
SEQUENCE = """positions, whole = tensor.Shard(1), tensor.Replicate()
plan = {
    "0": parallel.RowwiseParallel(input_layouts=whole, output_layouts=positions),
    "1.norm": parallel.SequenceParallel(),
    "1.up": parallel.ColwiseParallel(input_layouts=positions),
    "1.down": parallel.RowwiseParallel(output_layouts=positions),
    "2": parallel.ColwiseParallel(input_layouts=positions, output_layouts=whole),
}
parallel.parallelize_module(model, mesh, plan)"""
CASES = [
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
