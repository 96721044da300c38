import spmdrun.torch as spmd
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
whole = torch.randn(6, 6)
rows = whole.chunk(world)[rank].clone()
total = rows.sum(0)
dist.all_reduce(total)
spmd.output("total", total)
