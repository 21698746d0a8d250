"""One step of the optimiser, in the fastest form that the device has."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from voxscreen.models.network import CUDA_ROWS, Network, Padded, Sequences, collate
from voxscreen.training.config import Recipe
from voxscreen.training.domains import Design
from voxscreen.training.fitting.adversary import NOBODY, Adversary


class Trainer:
    """A network, its adversaries and their optimiser."""

    def __init__(self, network: Network, design: Design, recipe: Recipe, device: torch.device) -> None:
        self._network = network
        self._device = device
        self._labels = torch.tensor(design.labels, dtype=torch.float32, device=device)
        parameters = list(network.parameters())
        guesses = [(design.speakers, design.labels * recipe.within_class)]
        guesses += [(domains, design.labels) for domains in design.domains.values()]
        sizes = (network.featurizer.width, network.architecture.head_hidden)
        self._adversaries = nn.ModuleList(Adversary(*sizes, *each) for each in guesses if recipe.adversary).to(device)
        parameters += self._adversaries.parameters()
        on_gpu = device.type == "cuda"
        # What changes between steps is held in tensors, where a CUDA graph sees the change.
        self._reversal = torch.zeros((), device=device)
        rate = torch.tensor(recipe.learning_rate, device=device)
        self.optimiser = torch.optim.AdamW(
            parameters, rate, weight_decay=recipe.weight_decay, fused=True, capturable=on_gpu
        )
        self._half = _half_precision(device) if recipe.precision == "auto" else None
        self._scaler = torch.GradScaler(device.type, init_scale=1024, enabled=self._half == torch.float16)
        self._graphs = _Graphs() if on_gpu else None

    def step(self, segments: Sequence[Sequences], visits: Sequence[int], reversal: float) -> Tensor:
        """Lines 8 to 15 of Algorithm 1. Returns the depression and domain losses, without waiting for the device."""
        self._reversal.fill_(reversal)
        if self._graphs is None:
            return self._update(collate(segments, self._device), torch.tensor(visits))
        batch, filled = fill_to_common_shape(segments, visits, self._device)
        return self._graphs.run(self._update, batch, filled)

    def _update(self, batch: dict[str, Padded], visits: Tensor) -> Tensor:
        with torch.autocast(self._device.type, self._half, enabled=self._half is not None, cache_enabled=False):
            logits, latent = self._network(batch)
            weights = (visits != NOBODY) / (visits != NOBODY).float().mean()
            depression = nn.functional.binary_cross_entropy_with_logits(logits, self._labels[visits], weights)
            domain = sum((each(latent, visits, self._reversal) for each in self._adversaries), 0 * depression.detach())
        self.optimiser.zero_grad()
        self._scaler.scale(depression + domain).backward()
        self._scaler.step(self.optimiser)
        self._scaler.update()
        return torch.stack([depression, domain]).detach()


def fill_to_common_shape(
    segments: Sequence[Sequences], visits: Sequence[int], device: torch.device
) -> tuple[dict[str, Padded], Tensor]:
    """Add rows that belong to nobody and steps that are masked, so that a few graphs serve all the batches."""
    spare = -len(segments) % CUDA_ROWS
    batch = {}
    for modality, (values, real) in collate([*segments, *[segments[0]] * spare], device).items():
        steps = real.shape[1]
        extra = -steps % max(32, 2 ** steps.bit_length() // 16)
        batch[modality] = Padded(nn.functional.pad(values, (0, 0, 0, extra)), nn.functional.pad(real, (0, extra)))
    return batch, torch.tensor([*visits, *[NOBODY] * spare]).to(device, non_blocking=True)


class _Graphs:
    """A step is hundreds of short kernels, which take longer to launch than to run. A graph launches them at once.

    A shape's first step runs plainly and warms the libraries up. Its second is recorded, and from then on replayed.
    """

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._seen: set[tuple[torch.Size, ...]] = set()
        self._recorded: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def run(
        self, update: Callable[[dict[str, Padded], Tensor], Tensor], batch: dict[str, Padded], visits: Tensor
    ) -> Tensor:
        inputs = [visits, *(tensor for padded in batch.values() for tensor in padded)]
        shape = tuple(tensor.shape for tensor in inputs)
        if shape not in self._seen:
            self._seen.add(shape)
            return update(batch, visits)
        if shape not in self._recorded:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool):
                self._recorded[shape] = graph, inputs, update(batch, visits)
        graph, slots, losses = self._recorded[shape]
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return losses.clone()  # the graphs share their memory


def _half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type whose arithmetic this device has in hardware."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None
