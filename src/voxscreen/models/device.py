"""Chooses the device that the models run on."""

import torch

from voxscreen.errors import BadInput
from voxscreen.settings import ScoringSettings


def choose_device(settings: ScoringSettings) -> torch.device:
    """Take the GPU if there is one, unless the settings name a device."""
    if settings.device == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if settings.device == "cuda":
        raise BadInput("VOXSCREEN_DEVICE is cuda, but PyTorch finds no GPU. Check the driver with nvidia-smi.")
    return torch.device("cpu")
