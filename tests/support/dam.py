"""Checkpoints in the layout of Kintsugi's DAM, with seeded weights."""

import zlib
from itertools import product

import numpy as np
import torch

from voxscreen.models.features.dam import FILE

ADAPTED, PLAIN = "backbone.audio.backbone.base_model.model.", "backbone.llma.backbone."


def shapes(width, layers):
    found = {}

    def linear(name, outputs, inputs):
        found[f"{name}.weight"] = (outputs, inputs)
        if not any(part in name for part in ("k_proj", "final_layer")):
            found[f"{name}.bias"] = (outputs,)

    for prefix in (ADAPTED, PLAIN):
        found[f"{prefix}embed_positions.weight"] = (1500, width)
        for copy in (".original_module", ".modules_to_save.default") if prefix == ADAPTED else ("",):
            for name, inputs in (("conv1", 80), ("conv2", width)):
                found |= {f"{prefix}{name}{copy}.weight": (width, inputs, 3), f"{prefix}{name}{copy}.bias": (width,)}
        norms = [f"layers.{layer}.{kind}_layer_norm" for layer in range(layers) for kind in ("self_attn", "final")]
        found |= {f"{prefix}{norm}.{part}": (width,) for norm in ("layer_norm", *norms) for part in ("weight", "bias")}
        sizes = {f"self_attn.{kind}_proj": (width, width) for kind in ("q", "k", "v", "out")}
        sizes |= {"fc1": (4 * width, width), "fc2": (width, 4 * width)}
        for layer, (name, (outputs, inputs)) in product(range(layers), sizes.items()):
            stem = f"{prefix}layers.{layer}.{name}"
            linear(f"{stem}.base_layer" if prefix == ADAPTED else stem, outputs, inputs)
            if prefix == ADAPTED:
                found |= {f"{stem}.lora_A.default.weight": (32, inputs), f"{stem}.lora_B.default.weight": (outputs, 32)}
    linear("head.shared_layers.shared_layers.0", 256, 2 * width)
    linear("head.shared_layers.shared_layers.2", 64, 256)
    for scale in ("depression", "anxiety"):
        linear(f"head.classifier_head.{scale}.linear", 128, 64)
        linear(f"head.classifier_head.{scale}.final_layer", 1, 128)
    return found


def seeded(width=64, layers=1):
    weights = {}
    for name, shape in shapes(width, layers).items():
        values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, dtype=np.float32)
        values *= 0.02 if len(shape) == 1 else np.prod(shape[1:]) ** -0.5
        weights[name] = torch.from_numpy(values + name.endswith("layer_norm.weight"))
    return weights


def save(folder, weights):
    folder.mkdir(exist_ok=True)
    torch.save(weights, folder / FILE)
    return folder / FILE
