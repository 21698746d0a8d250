import platform
import subprocess
import sys

import pytest
import torch
from torch import nn

from voxscreen.models.cpu import multiply_with_onednn

FAULTS = """
import resource, torch
from voxscreen.models.cpu import reuse_freed_memory
reuse_freed_memory()
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    [torch.ones(2**22) for _ in range(8)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
print(faults(), min(faults() for _ in range(3)))
"""


@pytest.mark.parametrize("shape", [(1, 1, 24), (3, 17, 24), (5, 24)], ids=str)
@torch.no_grad()
def test_onednn_gives_the_same_products(shape):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(24, 50), nn.GELU(), nn.Linear(50, 7, bias=False))
    inputs = [torch.randn(shape), torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))]
    expected = [model(each) for each in inputs]
    multiply_with_onednn(model)
    torch.testing.assert_close([model(each) for each in inputs], expected)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_tensors_are_used_again():
    first, later = map(int, subprocess.check_output([sys.executable, "-c", FAULTS]).split())
    assert later < first / 10
