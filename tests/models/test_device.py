"""GPUs that the installed libraries cannot use. The tests stand in for what the driver reports."""

import ctypes

import pytest
import torch

from voxscreen.errors import UnfitDevice
from voxscreen.models.device import choose_device, require_cublas
from voxscreen.settings import ScoringSettings


@pytest.mark.parametrize(
    ("capability", "fits"), [((6, 1), False), ((7, 0), False), ((7, 5), True), ((8, 9), True), ((13, 0), True)]
)
def test_a_gpu_without_kernels_is_refused_at_the_start(monkeypatch, capability, fits):
    built = ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"]
    reported = {
        "is_available": True,
        "get_device_capability": capability,
        "get_arch_list": built,
        "get_device_name": "X",
    }
    for name, value in reported.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    if fits:
        assert choose_device(ScoringSettings()).type == "cuda"
    else:
        with pytest.raises(UnfitDevice, match="VOXSCREEN_DEVICE=cpu"):
            choose_device(ScoringSettings())
    assert choose_device(ScoringSettings(device="cpu")).type == "cpu"


def test_a_missing_cublas_is_named_with_the_package_that_has_it(monkeypatch):
    load = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name: load(f"{name}.absent"))
    with pytest.raises(UnfitDevice, match="pip install nvidia-cublas-cu12"):
        require_cublas()
