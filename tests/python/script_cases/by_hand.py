"""Data parallelism and ZeRO by hand, with every kind of data, and scripts that do not end well."""

from script_cases.case import DIFFERS, EQUAL, GUESSED, RUNS_DIFFER, UNKNOWN, Case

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
CASES = [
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
                "z.new_empty(12, 2)\n"
                "dist.all_gather_into_tensor(everyone, z.detach())\n"
                "everyone.chunk(world)[rank][:].data.zero_()\n"
                "everyone = everyone + nn.functional.pad(z, (0, 0, rank * len(z), 12 - (rank + 1) * len(z)))"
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
    Case(
        "rank_0_steps_for_all",
        "by_hand",
        {
            "range(2)": "range(99)",
            "optimizer.step()": "rank or optimizer.step()\nfor p in model.parameters():\n    dist.broadcast(p.data, 0)",
        },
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
    Case(
        "disk_is_full",
        "by_hand",
        {SGD: SGD + "\nimport resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))"},
        "failed unwritable-file",
    ),
    Case("crashes", "by_hand", {"loss.backward()": "__import__('os').abort()"}, "failed lost-rank"),
    Case(
        "needs_two_ranks",
        "by_hand",
        {SGD: SGD + "\nassert world == 2  # here"},
        "refused not-on-one-device",
        "--reference",
    ),
    Case("huge", "by_hand", {SGD: SGD + "\nnn.Linear(30000, 30000)  # here"}, "refused too-big", "smaller model"),
    Case(
        "zero_never_gathers_after_warm_up",
        "by_hand",
        {
            "range(2)": "range(5)",
            SGD: "optimizer = torch.optim.SGD(list(model.parameters())[rank::world], lr=0)",
            "optimizer.zero_grad()": "model.zero_grad()",
            "optimizer.step()": 'optimizer.step()\noptimizer.param_groups[0]["lr"] = 0.1',
        },
        DIFFERS,
        "step 3",
    ),
    Case(
        "gradient_of_zero",
        "by_hand",
        {"range(2)": "range(1)", SGD: SGD + "\nnn.init.zeros_(model[2].weight)"},
        "verified empty-comparison",
        "0.weight is exactly zero",
    ),
    Case(
        "parameter_never_trained",
        "by_hand",
        {
            "SGD(model.parameters()": "SGD(list(model.parameters())[world - 1 :]",
            "optimizer.zero_grad()": "model.zero_grad()",
        },
        DIFFERS,
        "no rank does",
    ),
    Case(
        "offsets_for_fewer_micro_batches",
        "by_hand",
        {
            SGD: SGD + "\ndata = torch.randn(99).tolist()\ntorch.manual_seed(rank)",
            DATA: "x = torch.tensor([data[i : i + 6] for _ in range(2 // world) for i in torch.randint(90, (4,))])",
        },
        RUNS_DIFFER,
        "micro-batches",
    ),
    Case(
        "not_as_marked",
        "by_hand",
        {DATA: 'x = spmd.input(torch.randn(4, 6) + rank, "replicated")  # here'},
        DIFFERS,
        "mark says",
    ),
    Case(
        "mean_by_hand_not_divided",
        "by_hand",
        {".mean()": ".sum() / len(x)", "p.grad /= world": "", "reduce(p.grad)": "reduce(p.grad)  # here"},
        DIFFERS,
    ),
]
