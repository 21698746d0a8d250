"""Times five folds of training, and the five-fold ensemble, against plain eager PyTorch.

    python -m benchmarks.training_speed [--steps 10]

A step is one speaker of eight segments at the paper's sizes, with random features. The plain network is the
product's with the usual `nn.LSTM(bidirectional=True)` and packed text, in float32, under the default AdamW.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from voxscreen.bundle import Widths
from voxscreen.models.device import choose_device
from voxscreen.models.ensemble import FoldModel, segment_logits
from voxscreen.models.features.extractor import SegmentFeatures
from voxscreen.models.network import Network, Padded, collate, sequences
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Architecture
from voxscreen.training.config import Recipe
from voxscreen.training.corpus.visits import Visit
from voxscreen.training.domains import Design
from voxscreen.training.fitting.adversary import Adversary
from voxscreen.training.fitting.step import Trainer

FOLDS = 5
ROUNDS = 3
DESIGN = Design.of([Visit(str(number), number % 2) for number in range(74)])
WIDTHS = Widths(sequences={"audio": 384, "text": 768}, pooled={})
PAPER, DEFAULT = Architecture(), Architecture(frame_pool=4, skip_padding=True)
DEVICE = choose_device(ScoringSettings())
SEGMENTS = [SegmentFeatures(torch.randn(938, 384), 938, torch.randn(tokens, 768)) for tokens in range(75, 111, 5)]


class PlainEncoder(nn.Module):
    def __init__(self, width: int, *, pack: bool) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, 256, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(512)
        self.pack = pack

    def forward(self, batch: Padded) -> Padded:
        if self.pack:
            packed = pack_padded_sequence(batch.values, batch.real.sum(1).cpu(), batch_first=True, enforce_sorted=False)
            states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        else:
            states, _ = self.lstm(batch.values)
        return Padded(self.norm(states), batch.real)


def plain_network() -> Network:
    network = Network(PAPER, WIDTHS.sequences)
    network.featurizer.encoders.update({"audio": PlainEncoder(384, pack=False), "text": PlainEncoder(768, pack=True)})
    return network.to(DEVICE)


def on_device(architecture: Architecture) -> list[dict[str, torch.Tensor]]:
    return [{name: each.to(DEVICE) for name, each in sequences(one, architecture).items()} for one in SEGMENTS]


def plain_step() -> Callable[[], object]:
    network, inputs = plain_network(), on_device(PAPER)
    adversary = Adversary(network.featurizer.width, 128, DESIGN.speakers, 0 * DESIGN.labels).to(DEVICE)
    optimiser = torch.optim.AdamW([*network.parameters(), *adversary.parameters()], 1e-5)
    zeros = torch.zeros(len(inputs), device=DEVICE)

    def step() -> None:
        logits, latent = network(collate(inputs, DEVICE))
        optimiser.zero_grad()
        (
            nn.functional.binary_cross_entropy_with_logits(logits, zeros) + adversary(latent, zeros.long(), 0.5)
        ).backward()
        optimiser.step()

    return step


def our_step(architecture: Architecture) -> Callable[[], object]:
    trainer = Trainer(Network(architecture, WIDTHS.sequences).to(DEVICE), DESIGN, Recipe(), DEVICE)
    inputs = on_device(architecture)
    return lambda: trainer.step(inputs, [0] * len(inputs), 0.5)


def plain_ensemble() -> Callable[[], object]:
    networks = [plain_network().eval() for _ in range(FOLDS)]

    @torch.no_grad()
    def score() -> list[float]:
        batch = collate(on_device(PAPER), DEVICE)
        return torch.stack([network(batch)[0] for network in networks]).mean(0).tolist()

    return score


def our_ensemble(architecture: Architecture) -> Callable[[], object]:
    models = [FoldModel(architecture, WIDTHS).to(DEVICE).eval() for _ in range(FOLDS)]
    return lambda: segment_logits(models, SEGMENTS)


def milliseconds(calls: list[Callable[[], object]], repeats: int) -> float:
    start = time.perf_counter()
    for call in calls:
        for _ in range(repeats):
            call()
    torch.get_device_module(DEVICE).synchronize()
    return 1000 * (time.perf_counter() - start) / (len(calls) * repeats)


def compare(title: str, routes: dict[str, list[Callable[[], object]]], repeats: int) -> None:
    """Routes take turns, so that a slow moment of the machine falls on all of them. The first round warms up."""
    rounds = [[milliseconds(calls, repeats) for calls in routes.values()] for _ in range(1 + ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    print(title)
    for name, median in zip(routes, medians, strict=True):
        print(f"  {name:34}{median:8.1f} ms {medians[0] / median:6.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10, help="in each fold and round")
    steps = parser.parse_args().steps
    hardware = torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{hardware}, torch {torch.__version__}")
    training = {
        "plain eager": [plain_step() for _ in range(FOLDS)],
        "voxscreen, the paper's network": [our_step(PAPER) for _ in range(FOLDS)],
        "voxscreen, the default network": [our_step(DEFAULT) for _ in range(FOLDS)],
    }
    compare("A training step, over five folds", training, steps)
    serving = {
        "plain eager": [plain_ensemble()],
        "voxscreen, the paper's network": [our_ensemble(PAPER)],
        "voxscreen, the default network": [our_ensemble(DEFAULT)],
    }
    compare("Eight segments through all five folds", serving, steps)


if __name__ == "__main__":
    main()
