"""Scripts that start their own processes."""

from script_cases.case import DIFFERS, RUNS_DIFFER, Case

SPAWN = "mp.spawn(train, args=(gpus, 2), nprocs=gpus)"
CASES = [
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
    Case("spawns_only_if_needed", "spawned", {SPAWN: SPAWN + " if gpus > 1 else train(0, 1, 2)"}),
    Case("collects_results", "spawned", {SPAWN: "results = mp.SimpleQueue()\n" + SPAWN + "\nresults.get()"}),
]
