"""Speaker embeddings: a unit vector for each window of speech. Two of one voice have a high cosine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchaudio.compliance import kaldi

from voxscreen.errors import BadInput, ModelUnavailable
from voxscreen.models.audio.frames import Samples, map_on_cores, to_slice
from voxscreen.models.pretrained import fetch_file
from voxscreen.models.speakers import resemblyzer
from voxscreen.models.speakers.runtime import open_session
from voxscreen.result import Span
from voxscreen.spec import Pretrained

Embeddings = NDArray[np.float32]

_FILTERBANKS = 80


@dataclass(frozen=True)
class Encoder:
    """An embedding model, and its thresholds. docs/evidence.md says on which recordings they were chosen."""

    embed: Callable[[Samples, Sequence[Span]], Embeddings]
    one_voice: float
    """Two groups of windows with a lower `clustering.likeness` may be two people."""
    distinct: float
    """A third or fourth voice must be less alike than this to each of the others."""
    recognised: float
    """A voice is that of a sample if their centroids' cosine, with a part of its lead over others, is higher."""


@cache
def load_encoder(name: str | None) -> Encoder:
    """`name` is the setting `speaker_model`. The thresholds for an ONNX model are those of CAM++."""
    if name is None:
        return Encoder(resemblyzer.embed, one_voice=0.657, distinct=0.612, recognised=0.945)
    path = _locate(name)
    try:
        session = open_session(path)
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise BadInput(f"VOXSCREEN_SPEAKER_MODEL: {path} is not an ONNX model.") from error
    if [each.shape[2:] for each in session.get_inputs()] != [[_FILTERBANKS]]:
        raise BadInput(f"VOXSCREEN_SPEAKER_MODEL: {path} does not read (batch, frames, {_FILTERBANKS}) filterbanks.")
    return Encoder(partial(_embed, session), one_voice=0.555, distinct=0.52, recognised=0.89)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to a length of one."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _locate(name: str) -> Path:
    path = Path(name)
    if found := sorted(path.rglob("*.onnx")) if path.is_dir() else [path] * path.is_file():
        if len(found) > 1:
            raise BadInput(f"VOXSCREEN_SPEAKER_MODEL: {path} holds several ONNX files. Name one of them.")
        return found[0]
    address, _, revision = name.partition("@")
    if name.startswith((".", "/")) or address.count("/") < 2:
        raise ModelUnavailable(f"VOXSCREEN_SPEAKER_MODEL: {name} is no ONNX file, its folder or OWNER/MODEL/FILE.")
    owner, model, file = address.split("/", 2)
    return fetch_file(Pretrained(name=f"{owner}/{model}", revision=revision or None), file)


def _embed(session: Any, samples: Samples, windows: Sequence[Span]) -> Embeddings:
    def one(window: Span) -> Embeddings:
        clip = torch.from_numpy(samples[to_slice(window)].astype(np.float32))
        banks = kaldi.fbank(clip[None] / clip.abs().max().clamp(min=1e-9), num_mel_bins=_FILTERBANKS)
        return session.run(None, {session.get_inputs()[0].name: (banks - banks.mean(dim=0))[None].numpy()})[0].ravel()

    return unit(np.stack(list(map_on_cores(one, windows))))
