"""The final logit of a segment: each fold's network and linear heads, blended, and the folds averaged."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from voxscreen.bundle import Bundle, Widths
from voxscreen.errors import BadBundle
from voxscreen.models.device import choose_device
from voxscreen.models.familiarity import MOST_DROWNED, Familiarity, within_bounds
from voxscreen.models.features.extractor import SegmentFeatures
from voxscreen.models.network import Network, Padded, collate, sequences
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Architecture


class FoldModel(nn.Module):
    """One fold's model. Scaling, blending and calibration are linear, so they are folded into the weights."""

    def __init__(self, architecture: Architecture, widths: Widths) -> None:
        super().__init__()
        self.network = Network(architecture, widths.sequences)
        self.network_share = nn.Parameter(torch.ones(()))
        self.heads = nn.ParameterDict({name: torch.zeros(width) for name, width in widths.pooled.items()})
        self.bounds = nn.ParameterDict({name: _unbounded(width) for name, width in widths.pooled.items()})
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Mapping[str, Padded], pooled: Mapping[str, Tensor]) -> Tensor:
        heads = sum(pooled[name].clamp(*self.bounds[name]) @ head for name, head in self.heads.items())
        return self.network_share * self.network.score(batch) + heads + self.bias


def _unbounded(width: int) -> Tensor:
    """The least and the most that a head reads of each feature, (2, width)."""
    return torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, width)


def load_fold(path: Path, architecture: Architecture, widths: Widths, device: torch.device) -> FoldModel:
    model = FoldModel(architecture, widths)
    try:
        model.load_state_dict(model.bounds.state_dict(prefix="bounds.") | load_file(path))  # format 1 has no bounds
    except (SafetensorError, RuntimeError) as error:
        raise BadBundle(f"{path} does not hold the weights of the network that its bundle describes.") from error
    return model.to(device).eval()


@torch.no_grad()
def segment_logits(models: Sequence[FoldModel], features: Sequence[SegmentFeatures]) -> list[float]:
    """The mean of the models' logits for one batch of segments."""
    device, architecture = models[0].bias.device, models[0].network.architecture
    batch = collate([sequences(segment, architecture) for segment in features], device)
    pooled = {name: torch.stack([each.pooled[name] for each in features]).to(device) for name in models[0].heads}
    return torch.stack([model(batch, pooled) for model in models]).mean(dim=0).tolist()


class Ensemble:
    """All the folds of a bundle."""

    def __init__(self, bundle: Bundle, settings: ScoringSettings) -> None:
        contents, device = bundle.contents, choose_device(settings)
        self.models = [
            load_fold(bundle.folder / name, contents.architecture, contents.widths, device) for name in contents.weights
        ]
        self._familiarity = Familiarity.of(bundle)

    def logits(self, features: Sequence[SegmentFeatures]) -> list[float]:
        """Calibrated segment logits, whose plain mean is the patient's (Eq. 13)."""
        return segment_logits(self.models, features)

    def knows(self, segments: Sequence[Mapping[str, Tensor]], drowned: float) -> bool:
        """Whether one recording's pooled features are like those on which the bundle was tested.

        `drowned` is the measure of the same name in the recording's `Quality`.
        """
        if drowned > MOST_DROWNED:
            return False
        pooled = {name: torch.stack([each[name] for each in segments]) for name in segments[0]}
        if self._familiarity:
            return self._familiarity.covers(pooled)
        return within_bounds(pooled, [dict(model.bounds) for model in self.models])
