import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._functional_collectives import all_to_all_single_autograd

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()


def make_expert(index):
    torch.manual_seed(index + 1)
    return nn.Linear(5, 5)


def exchange(blocks):
    return all_to_all_single_autograd(blocks.contiguous(), None, None, dist.group.WORLD)


experts = nn.ModuleList(make_expert(i) for i in range(rank * 4 // world, (rank + 1) * 4 // world))
optimizer = torch.optim.SGD(experts.parameters(), lr=0.1)
torch.manual_seed(0)
x = torch.randn(4, 6, 5).chunk(world, 1)[rank]
arrived = exchange(x).unflatten(0, (world, -1))
y = exchange(torch.stack([expert(arrived[:, i]) for i, expert in enumerate(experts)], 1).flatten(0, 1))
y.tanh().square().mean().backward()
for p in experts.parameters():
    p.grad /= world
optimizer.step()
