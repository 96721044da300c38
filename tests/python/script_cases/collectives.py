"""Collectives and messages with marked outputs, hangs, missing waits and strides."""

from script_cases.case import DIFFERS, EQUAL, GUESSED, HANGS, UNKNOWN, Case

TOTAL = 'total = rows.sum(0)\ndist.all_reduce(total)\nspmd.output("total", total)'
RING = "incoming = torch.empty_like(rows)\nright, left = (rank + 1) % world, (rank - 1) % world\n"
CASES = [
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
        "the same order",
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
    Case(
        "equal_rows_beside_objects",
        "collectives",
        {"rows.sum(0)": "whole.sum(0) / world\ndist.broadcast_object_list([{}])"},
        EQUAL,
    ),
]
