"""Checks an unmodified torch.distributed script against itself on one device. See docs/scripts.md."""

from spmdrun.torch._check import check
from spmdrun.torch._marks import input, output

__all__ = ["check", "input", "output"]
