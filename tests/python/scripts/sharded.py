import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp, tensor
from torch.distributed.tensor import parallel

dist.init_process_group("nccl")
rank, world = dist.get_rank(), dist.get_world_size()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(8), nn.Linear(8, 12), nn.Linear(12, 8)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(13, 8), Block(), nn.Linear(8, 13))
mesh = tensor.init_device_mesh("cuda", (world,))
plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
fsdp.fully_shard(model[1], mesh=mesh)
fsdp.fully_shard(model, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
torch.manual_seed(5)
for _ in range(3):
    tokens = torch.randint(13, (12, 5), device="cuda").chunk(world)[rank]
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
