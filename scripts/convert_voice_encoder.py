"""Rebuilds the speaker model's weights in the package from Resemblyzer's wheel.

    pip download --no-deps resemblyzer==0.1.4
    python scripts/convert_voice_encoder.py Resemblyzer-0.1.4-py3-none-any.whl

The package itself cannot be a dependency: it needs a C compiler, and shadows the standard library's `typing`.
"""

import io
import sys
import zipfile

import torch
from safetensors.torch import save_file

from voxscreen.models.speakers.resemblyzer import WEIGHTS

with zipfile.ZipFile(sys.argv[1]) as wheel:
    state = torch.load(io.BytesIO(wheel.read("resemblyzer/pretrained.pt")), map_location="cpu")["model_state"]
save_file({name: value.half() for name, value in state.items() if not name.startswith("similarity")}, WEIGHTS)
