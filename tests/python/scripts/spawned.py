import os

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


def train(rank, count, epochs):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
    dist.init_process_group("nccl", rank=rank, world_size=count)
    model = nn.parallel.DistributedDataParallel(nn.Linear(6, 2).to(rank), device_ids=[rank])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(epochs):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(torch.randn(12 // count, 6).to(rank)), torch.randn(12 // count, 2)).backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    gpus = torch.cuda.device_count()
    assert gpus >= 2
    mp.spawn(train, args=(gpus, 2), nprocs=gpus)
