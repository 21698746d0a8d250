"""Screens clinical interviews for signs of depression, from the patient's speech."""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voxscreen.errors import VoxscreenError
    from voxscreen.interface import Model, Run, load, train
    from voxscreen.result import Result

__all__ = ["Model", "Result", "Run", "VoxscreenError", "load", "train"]

# The libraries read these once, when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# PyTorch's idle threads spin, which on shared cores can make it three times slower. This costs a few percent elsewhere.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def __getattr__(name: str) -> object:
    """The interface is imported on first use, so that the command line and the web process start without it."""
    if name not in __all__:
        raise AttributeError(f"module 'voxscreen' has no attribute {name!r}")
    module = {"Result": "result", "VoxscreenError": "errors"}.get(name, "interface")
    return getattr(importlib.import_module(f"voxscreen.{module}"), name)
