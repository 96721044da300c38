import torch
import torch.distributed as dist
from parts.layers import CopyToGroup, SumOverGroup

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
size = 12 // world
start = rank * size


def is_mine(ids):
    return (ids >= start) & (ids < start + size)


torch.manual_seed(0)
table = torch.nn.Parameter(torch.randn(12, 5)[start : start + size].clone())
optimizer = torch.optim.SGD([table], lr=0.1)
tokens, labels = torch.randint(12, (2, 16))
h = SumOverGroup.apply(table[(tokens - start).clamp(0, size - 1)] * is_mine(tokens)[:, None], None)
logits = CopyToGroup.apply(h.tanh(), None) @ table.T
largest = logits.detach().amax(1, keepdim=True)
dist.all_reduce(largest, dist.ReduceOp.MAX)
logits = logits - largest
picked = logits.gather(1, (labels - start).clamp(0, size - 1)[:, None])[:, 0] * is_mine(labels)
loss = SumOverGroup.apply(logits.exp().sum(1), None).log() - SumOverGroup.apply(picked, None)
loss.mean().backward()
optimizer.step()
