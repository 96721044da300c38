"""DistributedDataParallel, written for GPUs, with a DataLoader."""

from script_cases.case import DIFFERS, EQUAL, GUESSED, HANGS, RUNS_DIFFER, UNKNOWN, Case

WRAP = "model = DistributedDataParallel(net, device_ids=[device])"
LOSS = "loss = nn.functional.cross_entropy(model(x), y)"
ADAM = "optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)"
BATCH_NORM = {"nn.Tanh()": "nn.BatchNorm1d(10)"}
CASES = [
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
        "clipping then hides",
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
    Case(
        "progress_bar_on_rank_0",
        "data_parallel",
        {"in loader:": "in loader if rank else __import__('heapq').merge(loader):"},
    ),
    Case("wrapped_only_if_needed", "data_parallel", {WRAP: WRAP + " if world > 1 else net"}),
    Case(
        "padded_rows",
        "data_parallel",
        {
            "num_workers=2": (
                "collate_fn=lambda rows: (pad([x[: 2 + y] for x, y in rows], True), torch.stack([y for _, y in rows]))"
            ),
            "source = ": "pad = nn.utils.rnn.pad_sequence\nsource = ",
            "model(x)": "model(nn.functional.pad(x, (0, 6 - x.shape[1])))",
        },
    ),
    Case(
        "overlapping_subsets",
        "data_parallel",
        {"rows, 4, sampler=DistributedSampler(rows)": "torch.utils.data.Subset(rows, range(rank, 24 + rank)), 4"},
        "inconclusive repeated-rows",
    ),
    Case(
        "divides_by_batch_size", "data_parallel", {"(x), y)": '(x), y, reduction="sum") / 4  # here'}, GUESSED, "len(x)"
    ),
    Case(
        "micro_batches_with_dropout",
        "data_parallel",
        {"model(x)": "torch.cat([model(part) for part in x.chunk(2)])"},
        GUESSED,
        "dropout",
    ),
    Case("scaled_at_random", "data_parallel", {"model(x)": "model(x * torch.rand(1).item())"}, UNKNOWN),
    Case("flipped_on_one_rank", "data_parallel", {"model(x)": "model(x.flip(1) if rank else x)"}, UNKNOWN),
    Case(
        "output_after_many_steps",
        "data_parallel",
        {"in loader:": "in [*loader, *loader]:", "dist.destroy_process_group()": 'spmd.output("loss", loss)  # here'},
        "inconclusive nothing-to-compare",
        "output was reached",
    ),
    Case(
        "output_after_a_few_steps",
        "data_parallel",
        {"dist.destroy_process_group()": 'spmd.output("loss", loss, "partial(avg)")'},
    ),
    Case(
        "output_in_each_step",
        "data_parallel",
        {
            "in loader:": "in [*loader, *loader]:",
            "optimizer.step()": 'optimizer.step()\nspmd.output("loss", loss, "partial(avg)")',
        },
    ),
    Case(
        "optimizer_never_reached",
        "data_parallel",
        {
            "in loader:": "in [*loader, *loader]:",
            "model(x)": "model(x * gain)",
            ADAM: ADAM + "\ngain = torch.ones(6, requires_grad=True)\nlater = torch.optim.SGD([gain])  # here",
        },
        "inconclusive nothing-to-compare",
        "optimizer took its first",
    ),
    Case(
        "schedule_by_world",
        "data_parallel",
        {"optimizer.step()": 'optimizer.step()\noptimizer.param_groups[0]["lr"] /= world'},
        "verified runs-differ",
        "learning rate",
    ),
    Case(
        "asks_about_the_gpu",
        "data_parallel",
        {
            "optimizer.zero_grad()": (
                "assert x.is_cuda and dist.is_nccl_available() and dist.get_backend() == 'nccl'\n"
                "torch.cuda.set_rng_state(torch.cuda.get_rng_state())\n"
                "with torch.cuda.stream(torch.cuda.Stream()):\n"
                "    optimizer.zero_grad()"
            )
        },
    ),
    Case(
        "first_fsdp",
        "data_parallel",
        {
            WRAP: (
                "torch.manual_seed(0)\n"
                "net.apply(lambda layer: getattr(layer, 'reset_parameters', int)())\n"
                "model = dist.fsdp.FullyShardedDataParallel(net, device_id=device)"
            )
        },
    ),
    Case("mixup", "data_parallel", {"model(x)": "model(0.7 * x + 0.3 * x[torch.randperm(len(x))])"}),
]
