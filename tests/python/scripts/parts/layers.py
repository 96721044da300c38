import torch
import torch.distributed as dist


class CopyToGroup(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group):
        ctx.group = group
        return x

    @staticmethod
    def backward(ctx, gradient):
        total = gradient.float().contiguous().clone()
        dist.all_reduce(total, group=ctx.group)
        return total, None


class SumOverGroup(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group):
        total = x.clone()
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx, gradient):
        return gradient, None


def local_gelu_mlp(x, up, down):
    return down(torch.nn.functional.gelu(up(x)))


def forgets_to_sum(x, group):
    dist.all_reduce(x.detach().clone(), group=group)
    return x.tanh()
