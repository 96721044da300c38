"""SyncBatchNorm for the CPU. PyTorch's has only CUDA kernels, and it is the usual remedy for BatchNorm under DDP."""

from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from spmdrun.torch._recorder.recorder import wrap


class AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, group: dist.ProcessGroup | None) -> torch.Tensor:
        ctx.group = group
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return AllReduce.apply(gradient, ctx.group), None


def forward(original: Any, norm: torch.nn.SyncBatchNorm, input: torch.Tensor) -> torch.Tensor:
    if not norm.training or not dist.is_initialized():
        return original(norm, input)
    dims = [0, *range(2, input.ndim)]
    by_channel = [1, -1] + [1] * (input.ndim - 2)
    count = AllReduce.apply(input.new_full([], input.numel() // input.shape[1]), norm.process_group)
    mean = AllReduce.apply(input.sum(dims), norm.process_group) / count
    centred = input - mean.view(by_channel)
    variance = AllReduce.apply(centred.square().sum(dims), norm.process_group) / count
    if norm.running_mean is not None and norm.running_var is not None and norm.num_batches_tracked is not None:
        with torch.no_grad():
            norm.num_batches_tracked += 1
            weight = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
            norm.running_mean.lerp_(mean, weight)
            norm.running_var.lerp_(variance * count / (count - 1), weight)
    output = centred * (variance + norm.eps).rsqrt().view(by_channel)
    if norm.weight is not None:
        output = output * norm.weight.view(by_channel)
    return output if norm.bias is None else output + norm.bias.view(by_channel)


def install() -> None:
    wrap(torch.nn.SyncBatchNorm, "forward", forward)
    wrap(DistributedDataParallel, "_passing_sync_batchnorm_handle", lambda *args: None)
