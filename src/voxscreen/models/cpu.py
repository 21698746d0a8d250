"""Two changes that make large models faster on a CPU, and leave their answers as they are but for rounding."""

import ctypes
import platform

import torch
from torch import Tensor, nn

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # in malloc.h


def reuse_freed_memory() -> None:
    """Have this process keep up to 256 MiB that it has freed.

    Otherwise glibc gives each layer's tensors back to the system, and the next layer waits for new pages.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)  # the most that it takes
        libc.mallopt(_TRIM_THRESHOLD, 256 * 2**20)


def multiply_with_onednn(model: nn.Module) -> None:
    """For inference in float32. PyTorch's own choice, MKL, runs at half the speed on a Zen 5."""
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return product
