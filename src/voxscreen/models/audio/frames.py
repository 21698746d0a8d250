"""Frames of 32 ms: the unit in which voice and level are measured."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from voxscreen.result import Span
from voxscreen.spec import SAMPLE_RATE

Samples = NDArray[np.floating]
Mask = NDArray[np.bool_]

FRAME = 512
FRAME_S = FRAME / SAMPLE_RATE
SILENCE_DB = -120.0

_BLOCK_FRAMES = 1024  # fixed, whatever the number of cores: voice detection starts anew in each block

T = TypeVar("T")
Item = TypeVar("Item")


def map_on_cores(function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """Apply `function` to each item, on all cores, and keep their order."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        yield from pool.map(function, items)


def map_blocks(function: Callable[[NDArray[np.float32], slice], T], samples: Samples) -> Iterator[T]:
    """Apply `function` on all cores to each half minute of whole frames, as (frames, FRAME), and to its place."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    places = (slice(at, at + _BLOCK_FRAMES) for at in range(0, len(frames), _BLOCK_FRAMES))
    return map_on_cores(lambda place: function(frames[place].astype(np.float32), place), places)


def frame_levels(samples: Samples) -> NDArray[np.float32]:
    """Return each frame's power, without its DC offset, in dB below full scale."""
    power = np.concatenate([np.zeros(0, np.float32), *map_blocks(lambda block, _: block.var(axis=1), samples)])
    return 10 * np.log10(np.maximum(power, 10 ** (SILENCE_DB / 10)))


def to_spans(mask: Mask) -> list[Span]:
    """Return the times at which `mask` is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)) * FRAME_S
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def to_mask(spans: list[Span], frames: int) -> Mask:
    """Return which of so many `frames` lie in `spans`."""
    mask = np.zeros(frames, bool)
    for start, end in spans:
        mask[round(start / FRAME_S) : round(end / FRAME_S)] = True
    return mask


def to_slice(span: Span) -> slice:
    """Return the samples that `span` covers."""
    return slice(round(span[0] * SAMPLE_RATE), round(span[1] * SAMPLE_RATE))
