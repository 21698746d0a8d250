"""The Depression-Anxiety Model (DAM 3.1) that Kintsugi published, built from its state dict alone.

It is described in "Voice Biomarkers for Depression and Anxiety", by Abramenko, Stein and Vaz.
"""

import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from voxscreen.errors import BadInput, ModelUnavailable
from voxscreen.models.pretrained import fetch_file
from voxscreen.models.whisper.mel import WINDOW_SAMPLES, LogMel
from voxscreen.spec import Pretrained

FILE = "dam3.1.ckpt"
SCALES = ("depression", "anxiety")

_ADAPTED, _PLAIN = "backbone.audio.backbone.base_model.model.", "backbone.llma.backbone."
_LORA_SCALE = 2
_HEAD_WIDTH = 64  # of attention, in every size of Whisper
_BAND_MEANS = """
0.34912264 0.58558977 0.7912451 0.92767584 0.98273695 0.98439455 0.9603633 0.93906444 0.9366281 0.93200225 0.916437
0.8928787 0.8637211 0.83265126 0.79977655 0.7778334 0.7561299 0.72997606 0.70391226 0.6800474 0.65755 0.63536274
0.61355984 0.5923383 0.5720056 0.55244887 0.53684795 0.5221597 0.5098636 0.49923953 0.48908615 0.47840047 0.46758702
0.47343993 0.46268672 0.4475126 0.46747103 0.45131385 0.4635319 0.44889897 0.45491976 0.4373785 0.43154317
0.42194438 0.41158468 0.40096927 0.3933149 0.38795966 0.38441542 0.38454026 0.3815766 0.3768835 0.3719921 0.3654539
0.35399568 0.3425986 0.32823247 0.31404305 0.30564603 0.29617435 0.29273877 0.28560263 0.27459458 0.26876706
0.25825337 0.24759005 0.24090728 0.2344712 0.22529823 0.20880115 0.193578 0.18290243 0.17621627 0.17087021
0.16641389 0.15932252 0.14312662 0.11790597 0.08030523 0.03747071
"""


def locate(model: Pretrained) -> Path:
    """Return the checkpoint in a folder or on the hub, downloading it first if it is not here."""
    if not (Path(model.name).is_dir() or model.name.startswith((".", "/"))):
        return fetch_file(model, FILE)
    if not (path := Path(model.name, FILE)).is_file():
        raise ModelUnavailable(f"clinical_encoder must be `dam` or a folder with {FILE}, and there is no {path}.")
    return path


class Dam(nn.Module):
    """Two encoders in Whisper's shape, and a small network on their averaged states."""

    band_means: Tensor

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.log_mel = LogMel(80)
        self.register_buffer("band_means", torch.tensor([[float(mean)] for mean in _BAND_MEANS.split()]))
        try:
            weights = dict(torch.load(path, map_location="cpu", weights_only=True, mmap=True))
            adapted = _merged(_take(weights, _ADAPTED))
            self.encoders = nn.ModuleList([_encoder(adapted), _encoder(_take(weights, _PLAIN))])
            self.shared = _two_layers(_take(weights, "head.shared_layers.shared_layers."), "0", "2")
            heads = (_take(weights, f"head.classifier_head.{scale}.") for scale in SCALES)
            self.heads = nn.ModuleList(_two_layers(head, "linear", "final_layer") for head in heads)
            if weights:
                raise KeyError(next(iter(weights)))
        except (KeyError, RuntimeError, TypeError, ValueError, pickle.UnpicklingError) as error:
            raise BadInput(f"{path} does not hold the tensors of DAM 3.1: {str(error)[:200]}") from error
        self.eval()

    def spectrograms(self, samples: np.ndarray) -> Tensor:
        """(pieces, 80, 3000), for each 30 s of 16 kHz speech."""
        centred = samples.astype(np.float32) - samples.mean(dtype=np.float32)
        padded = np.pad(centred / max(np.abs(centred).max(), 1e-9), (0, -len(samples) % WINDOW_SAMPLES))
        pieces = padded.reshape(-1, WINDOW_SAMPLES)
        bands = self.log_mel([(piece - piece.mean()) / np.sqrt(piece.var() + 1e-7) for piece in pieces])
        return bands - bands.mean(dim=2, keepdim=True) + self.band_means

    @torch.no_grad()
    def encode(self, samples: np.ndarray) -> Tensor:
        """Both encoders' states, averaged over time and joined."""
        pieces = self.spectrograms(samples).split(1)
        means = (torch.cat([each(piece).last_hidden_state.mean(dim=1) for piece in pieces]) for each in self.encoders)
        return torch.cat([each.mean(dim=0) for each in means]).cpu()

    @torch.no_grad()
    def scores(self, states: Tensor) -> Tensor:
        """One for each of `SCALES`. They have no unit, and higher is worse."""
        shared = self.shared(states.to(self.band_means.device))
        return torch.cat([head(shared) for head in self.heads]).cpu()


def _take(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Remove the tensors under `prefix`, so that whatever is left at the end is known to be foreign."""
    return {name.removeprefix(prefix): weights.pop(name).float() for name in list(weights) if name.startswith(prefix)}


def _merged(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Fold the low-rank adapters into their layers, and keep the retrained copy of each convolution."""
    for name in [name for name in weights if name.endswith("base_layer.weight")]:
        down, up = (weights.pop(name.replace("base_layer", f"lora_{part}.default")) for part in "AB")
        weights[name] = weights[name] + _LORA_SCALE * up @ down
    return {
        name.replace("base_layer.", "").replace("modules_to_save.default.", ""): tensor
        for name, tensor in weights.items()
        if "original_module" not in name
    }


def _encoder(weights: dict[str, Tensor]) -> nn.Module:
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    inner, width = weights["layers.0.fc1.weight"].shape
    config = WhisperConfig(
        d_model=width,
        encoder_ffn_dim=inner,
        encoder_attention_heads=width // _HEAD_WIDTH,
        encoder_layers=sum(name.endswith("fc1.weight") for name in weights),
    )
    with torch.device("meta"):
        encoder = WhisperEncoder._from_config(config)
    encoder.load_state_dict(weights, assign=True)
    return encoder


def _two_layers(weights: dict[str, Tensor], first: str, second: str) -> nn.Module:
    def linear(name: str) -> nn.Module:
        outputs, inputs = weights[f"{name}.weight"].shape
        return nn.Linear(inputs, outputs, bias=name != "final_layer")

    layers = nn.Sequential(OrderedDict([(first, linear(first)), ("mish", nn.Mish()), (second, linear(second))]))
    layers.load_state_dict(weights)
    return layers
