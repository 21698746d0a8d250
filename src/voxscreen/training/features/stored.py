"""A visit's features on disk, and the files that a run keeps so that it can resume."""

import hashlib
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from voxscreen.models.features.extractor import POOLED, SegmentFeatures
from voxscreen.models.features.ngrams import describe_ngrams
from voxscreen.result import Span
from voxscreen.training.corpus.visits import Visit


@dataclass(frozen=True, eq=False)
class VisitFeatures:
    """A visit whose features are in a file for each modality. Only the pooled ones stay in memory.

    The n-grams are too wide for that, and are counted again from the transcripts.
    """

    visit: Visit
    files: dict[str, Path]
    transcripts: list[str]
    audio_frames: list[int]
    measures: dict[str, float]
    """Of the recording: its duration and quality. Empty in a text-only corpus."""
    times: list[Span] = field(default_factory=list)
    """Of each segment, on the clock of the joined recordings."""
    clinical_score: float | None = None
    shifts: Path | None = None
    """How other recording conditions move a segment's pooled audio features: (rerecordings, width) under each name."""

    @property
    def label(self) -> int:
        return self.visit.label

    @property
    def drowned(self) -> float:
        return self.measures.get("drowned", 0)

    @property
    def bandwidth_hz(self) -> float:
        """A text-only corpus is held to no limit."""
        return self.measures.get("bandwidth_hz", math.inf)

    def __len__(self) -> int:
        return len(self.transcripts)

    def segment(self, number: int) -> SegmentFeatures:
        sequences = {modality: read_tensor(path, str(number)) for modality, path in self.files.items()}
        pooled = self.pooled_of(number)
        return SegmentFeatures(sequences.get("audio"), self.audio_frames[number], sequences.get("text"), pooled)

    def pooled_of(self, number: int) -> dict[str, Tensor]:
        pooled = {name: rows[number] for name, rows in self.pooled.items()}
        if "text" in self.files:
            pooled["ngrams"] = torch.from_numpy(describe_ngrams([self.transcripts[number]])[0])
        return pooled

    @cached_property
    def pooled(self) -> dict[str, Tensor]:
        """(segments, width) for each linear head but that of the n-grams."""
        stored = {name: path for modality, path in self.files.items() for name in _names(path) & {*POOLED[modality]}}
        return {name: read_tensor(stored[name], name) for names in POOLED.values() for name in names if name in stored}

    @cached_property
    def mean_ngrams(self) -> np.ndarray:
        return describe_ngrams(self.transcripts).mean(axis=0)

    def copies(self, name: str) -> np.ndarray:
        """The segments' pooled features as other conditions would have moved them, if they do."""
        rows = self.pooled[name].double().numpy()
        if self.shifts is None or name not in _names(self.shifts):
            return rows[:0]
        shifts = read_tensor(self.shifts, name).numpy()
        shape = (max(len(rows), len(shifts)), rows.shape[1])
        return np.resize(rows, shape) + np.resize(shifts, shape)

    @property
    def sources(self) -> list[str]:
        """The names of the files, each of which follows from all that went into it."""
        return [path.name for path in (*self.files.values(), self.shifts) if path]


def write_features(
    files: Mapping[str, Path], features: Sequence[SegmentFeatures], transcripts: list[str], **notes: object
) -> None:
    """`notes` are further fields of `VisitFeatures`."""
    notes = {
        "transcripts": transcripts,
        "measures": {},
        "audio_frames": [each.audio_frames for each in features],
    } | notes
    for modality, path in files.items():
        tensors = {str(number): getattr(segment, modality) for number, segment in enumerate(features)}
        names = {*POOLED[modality]} & {*features[0].pooled} - {"ngrams"}
        tensors |= {name: torch.stack([segment.pooled[name] for segment in features]) for name in names}
        write_tensors(path, tensors, notes)


def read_features(visit: Visit, files: dict[str, Path]) -> VisitFeatures:
    return VisitFeatures(visit, files, **read_notes(files.get("audio") or files["text"]))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: object = None) -> None:
    """`notes` are any JSON value."""
    content = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_whole(path, save(content, None if notes is None else {"notes": json.dumps(notes)}))


def read_tensor(path: Path, name: str) -> Tensor:
    with safe_open(path, "pt") as file:
        return file.get_tensor(name).clone()  # a view would keep the whole file mapped


def _names(path: Path) -> set[str]:
    with safe_open(path, "pt") as file:
        return set(file.keys())


def read_notes(path: Path) -> Any:
    """None if the file is not there, or was cut short."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()["notes"])
    except (FileNotFoundError, SafetensorError):
        return None


def write_whole(path: Path, content: bytes) -> None:
    """Whatever interrupts this, `path` is never there in part. Other accounts cannot read it, in any folder."""
    part = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        part.touch(mode=0o660)
        with part.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def fingerprint(*parts: object) -> str:
    """A name for a file whose content follows from these JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
