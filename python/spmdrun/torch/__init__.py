"""Checks an unmodified torch.distributed script against its own single-device run. See docs/scripts.md."""

from spmdrun.torch._check import check
from spmdrun.torch._marks import input, output

__all__ = ["check", "input", "output"]
