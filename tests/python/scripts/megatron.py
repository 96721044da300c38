import torch
import torch.distributed as dist
from parts import layers
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
tp = min(world, 2)
tp_group = [dist.new_group(list(range(i, i + tp))) for i in range(0, world, tp)][rank // tp]
dp_group = [dist.new_group(list(range(i, world, tp))) for i in range(tp)][rank % tp]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.norm = nn.LayerNorm(6)
        self.bias = nn.Parameter(torch.randn(6))
        torch.manual_seed(1 + rank % tp)
        self.up = nn.Linear(6, 8 // tp)
        self.down = nn.Linear(8 // tp, 6, bias=False)

    def forward(self, x):
        h = layers.CopyToGroup.apply(self.norm(x), tp_group)
        h = layers.local_gelu_mlp(h, self.up, self.down)
        return layers.SumOverGroup.apply(h, tp_group) + self.bias


model = Block()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
torch.manual_seed(10 + rank // tp)
for _ in range(2):
    x = torch.randn(4, 6)
    optimizer.zero_grad()
    model(x).square().mean().backward()
    for p in model.parameters():
        dist.all_reduce(p.grad, dist.ReduceOp.AVG, group=dp_group)
    optimizer.step()
