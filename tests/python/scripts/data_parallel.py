import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("nccl")
rank, world = dist.get_rank(), dist.get_world_size()
device = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(device)
source = torch.Generator().manual_seed(3)
rows = TensorDataset(torch.randn(48, 6, generator=source), torch.randint(4, (48,), generator=source))
loader = DataLoader(rows, 4, sampler=DistributedSampler(rows), num_workers=2, pin_memory=True)
net = nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Dropout(0.2), nn.Linear(10, 4)).to(device)
model = DistributedDataParallel(net, device_ids=[device])
optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
for x, y in loader:
    x, y = x.to(device, non_blocking=True), y.cuda()
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
dist.destroy_process_group()
