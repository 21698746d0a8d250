"""The engine for hardware where PyTorch beats CTranslate2: a static cache, and on a GPU a CUDA graph for each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from voxscreen.models.whisper.arithmetic import Arithmetic
from voxscreen.models.whisper.checkpoint import Checkpoint, Task
from voxscreen.models.whisper.kept import kept
from voxscreen.models.whisper.network import Decoder, Encoder
from voxscreen.models.whisper.weights import Weights, arrange

_ALIGNMENT = 8  # the GPU's fastest kernels take sizes in multiples of this
_STEPS_BETWEEN_CHECKS = 4  # asking which rows have ended makes the GPU wait for Python


class FastEngine:
    """Keeps the caches of its largest batch so far, and gives them up when memory runs out."""

    def __init__(self, checkpoint: Checkpoint, arithmetic: Arithmetic, copy: Path | None = None) -> None:
        """`copy` is where to keep the arranged weights, if that takes long."""
        self._checkpoint = checkpoint
        # Timestamps, which end the vocabulary, are never written: their logits are not worth computing.
        vocabulary = _aligned(max(checkpoint.languages.values()) + 1)

        def arranged() -> Weights:
            return arrange(checkpoint.load(), vocabulary, arithmetic)

        weights = kept(copy, arranged) if copy else arranged()
        self._encoder = Encoder(weights, checkpoint.heads[0], arithmetic)
        self._decoder = Decoder(weights, checkpoint.heads[1], arithmetic)
        banned = torch.zeros(2, checkpoint.tokens, dtype=torch.bool)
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
            self._workspace.start(states)
            return self._greedy(task, self._workspace)

    def _greedy(self, task: Task, workspace: "_Workspace") -> tuple[list[list[int]], Tensor]:
        end, tokens = self._checkpoint.end, workspace.tokens
        for token in task.prompt:
            tokens.fill_(token)
            logits = workspace.step()
            if token == self._checkpoint.start:
                languages = logits[:, list(self._checkpoint.languages.values())].float().softmax(-1)
        rows: list[list[int]] = [[] for _ in tokens]
        going = list(range(len(rows)))  # for each row of the workspace, that of the batch
        latest = [tokens.copy_(logits.masked_fill(self._banned_first, -torch.inf).argmax(-1)).clone()]
        for count in range(1, task.max_tokens + 1):
            if count % _STEPS_BETWEEN_CHECKS == 0 or count == task.max_tokens:
                for row, more in zip(going, torch.stack(latest, 1).tolist(), strict=True):
                    rows[row] += more
                unended = [place for place, row in enumerate(going) if end not in rows[row][-len(latest) :]]
                if not unended or count == task.max_tokens:
                    break
                going, latest = [going[place] for place in workspace.keep(unended)], []
            latest.append(workspace.step().masked_fill_(self._banned, -torch.inf).argmax(-1))
            workspace.tokens.copy_(latest[-1])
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
        self._batch = self.capacity
        self._steps: dict[int, Callable[[], Tensor]] = {}

    @property
    def tokens(self) -> Tensor:
        """What the next step reads."""
        return self._tokens[: self._batch]

    def start(self, states: Tensor) -> None:
        """Forget the last batch."""
        self._batch = len(states)
        self._decoder.listen(states, self._heard[:, :, : self._batch])
        self._position.zero_()
        self._written[:, :, : self._batch].zero_()  # a mask does not hide a NaN

    def step(self) -> Tensor:
        """Return the logits of what follows `tokens`."""
        if (batch := self._batch) not in self._steps:
            caches = (self._written[:, :, :batch], self._heard[:, :, :batch])
            step = partial(_advance, self._decoder, self.tokens, self._position, *caches)
            self._steps[batch] = _graphed(step, self._position) if self._position.is_cuda else step
        return self._steps[batch]()

    def keep(self, rows: list[int]) -> list[int]:
        """Go on with these rows alone, and return their new order. The last ones move into the gaps."""
        self._batch = len(rows)
        last = (row for row in rows if row >= self._batch)
        order = [place if place in rows else next(last) for place in range(self._batch)]
        for place, row in enumerate(order):
            if place != row:
                self._tokens[place] = self._tokens[row]
                for cache in (self._written, self._heard):
                    cache[:, :, place] = cache[:, :, row]
        return order


def _advance(decoder: Decoder, tokens: Tensor, position: Tensor, written: Tensor, heard: Tensor) -> Tensor:
    logits = decoder.step(tokens, position, written, heard)
    position += 1
    return logits


def _graphed(step: Callable[[], Tensor], position: Tensor) -> Callable[[], Tensor]:
    """Record the hundreds of kernels of `step`, to launch them as one. Each call overwrites the last result."""
    step()  # libraries choose their kernels on first use, which cannot be recorded
    position -= 1  # the real step writes the same place of the cache again
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
