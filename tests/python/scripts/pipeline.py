import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
blocks = [nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 6), nn.Tanh()) for _ in range(6)]
stage = nn.Sequential(*blocks[rank * 6 // world : (rank + 1) * 6 // world])
optimizer = torch.optim.SGD(stage.parameters(), lr=0.1)
for _ in range(2):
    optimizer.zero_grad()
    for x in torch.randn(8, 6).chunk(2):
        if rank > 0:
            x = torch.empty(4, 6)
            dist.recv(x, rank - 1)
            x.requires_grad_()
        y = stage(x)
        if rank == world - 1:
            y.square().mean().backward()
        else:
            dist.send(y.detach(), rank + 1)
            gradient = torch.empty(4, 6)
            dist.recv(gradient, rank + 1)
            y.backward(gradient)
        if rank > 0:
            dist.send(x.grad, rank - 1)
    optimizer.step()
