"""The engine for hardware where PyTorch beats CTranslate2: a static cache, and on a GPU a CUDA graph for each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from voxscreen.models.whisper.arithmetic import Arithmetic
from voxscreen.models.whisper.checkpoint import Checkpoint, Task
from voxscreen.models.whisper.network import Decoder, Encoder

_ALIGNMENT = 8  # the GPU's fastest kernels take sizes in multiples of this
_STEPS_BETWEEN_CHECKS = 4  # asking whether every row has ended makes the GPU wait for Python


class FastEngine:
    """Keeps the caches of its largest batch so far, and gives them up when memory runs out."""

    @torch.no_grad()
    def __init__(self, checkpoint: Checkpoint, arithmetic: Arithmetic) -> None:
        self._checkpoint = checkpoint
        source = checkpoint.load()
        # Timestamps, which end the vocabulary, are never written: their logits are not worth computing.
        vocabulary = _aligned(max(checkpoint.languages.values()) + 1)
        projection = torch.nn.Linear(checkpoint.width, vocabulary, bias=False, device="meta")
        projection.weight = torch.nn.Parameter(source.proj_out.weight[:vocabulary])
        self._encoder = Encoder(source.model.encoder, arithmetic)
        self._decoder = Decoder(source.model.decoder, projection, arithmetic)
        banned = torch.zeros(2, source.config.vocab_size, dtype=torch.bool)
        banned[:, checkpoint.suppressed] = banned[0, checkpoint.suppressed_first] = True
        self._banned_first, self._banned = banned[:, :vocabulary].to(arithmetic.device)
        self._workspace: _Workspace | None = None

    def encode(self, mels: Tensor) -> Tensor:
        with self._releasing_memory():
            # On a CPU one window fills the cores, and several would overflow the cache.
            return self._encoder(mels) if mels.is_cuda else torch.cat([self._encoder(mel) for mel in mels.split(1)])

    def decode(self, states: Tensor, task: Task) -> tuple[list[list[int]], Tensor]:
        with self._releasing_memory():
            length = _aligned(len(task.prompt) + task.max_tokens)
            if self._workspace is None or self._workspace.capacity < len(states) or self._workspace.length != length:
                self._workspace = None  # frees the old one first
                self._workspace = _Workspace(self._decoder, states, length)
            return self._greedy(task, *self._workspace.start(states))

    def _greedy(self, task: Task, tokens: Tensor, step: Callable[[], Tensor]) -> tuple[list[list[int]], Tensor]:
        """`step` reads `tokens` and returns the logits of what follows."""
        end = self._checkpoint.end
        for token in task.prompt:
            tokens.fill_(token)
            logits = step()
            if token == self._checkpoint.start:
                languages = logits[:, list(self._checkpoint.languages.values())].float().softmax(-1)
        written = [tokens.copy_(logits.masked_fill(self._banned_first, -torch.inf).argmax(-1)).clone()]
        while len(written) < task.max_tokens:
            if len(written) % _STEPS_BETWEEN_CHECKS == 0 and (torch.stack(written) == end).any(0).all():
                break
            written.append(step().masked_fill_(self._banned, -torch.inf).argmax(-1))
            tokens.copy_(written[-1])
        rows = torch.stack(written, 1).tolist()
        return [row[: row.index(end)] if end in row else row for row in rows], languages.cpu()

    @contextmanager
    def _releasing_memory(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            self._workspace = None
            raise


class _Workspace:
    """The decoder's caches and inputs. A smaller batch uses their first rows, with a graph of its own."""

    def __init__(self, decoder: Decoder, states: Tensor, length: int) -> None:
        self.capacity, frames, _ = states.shape
        self.length = length
        self._decoder = decoder
        self._written = decoder.allocate(self.capacity, length)
        self._heard = decoder.allocate(self.capacity, frames)
        self._tokens = torch.zeros(self.capacity, dtype=torch.long, device=states.device)
        self._position = torch.zeros(1, dtype=torch.long, device=states.device)
        self._steps: dict[int, Callable[[], Tensor]] = {}

    def start(self, states: Tensor) -> tuple[Tensor, Callable[[], Tensor]]:
        """Forget the last batch. Return the tokens that a step reads, and the step."""
        batch = len(states)
        tokens, written, heard = self._tokens[:batch], self._written[:, :, :batch], self._heard[:, :, :batch]
        self._decoder.listen(states, heard)
        if batch not in self._steps:
            self._position.zero_()
            step = partial(_advance, self._decoder, tokens.zero_(), self._position, written, heard)
            self._steps[batch] = _graphed(step) if states.is_cuda else step
        self._position.zero_()
        written.zero_()  # a mask does not hide a NaN
        return tokens, self._steps[batch]


def _advance(decoder: Decoder, tokens: Tensor, position: Tensor, written: Tensor, heard: Tensor) -> Tensor:
    logits = decoder.step(tokens, position, written, heard)
    position += 1
    return logits


def _graphed(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record the hundreds of kernels of `step`, to launch them as one. Each call overwrites the last result."""
    step()  # libraries choose their kernels on first use, which cannot be recorded
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
