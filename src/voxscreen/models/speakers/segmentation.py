"""Who speaks within each ten seconds, and when two speak at once, by pyannote's segmentation-3.0."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from voxscreen.models.audio.frames import FRAME, Mask, Samples, map_on_cores
from voxscreen.models.pretrained import fetch_file
from voxscreen.models.speakers.runtime import open_session
from voxscreen.spec import Pretrained

MODEL = Pretrained(name="onnx-community/pyannote-segmentation-3.0", revision="733a93b6473d019a773298e08cefa686894b1854")

_CHUNK_FRAMES = 312  # the ten seconds on which it was trained
_HOP, _FIRST_CENTRE = 270, 495  # of its own frames, in samples
_ALONE, _TOGETHER = slice(1, 4), slice(4, 7)  # its classes: nobody, each of three speakers, and each pair of them
_POSSIBLE, _LIKELY = 0.05, 0.5
_MARGIN_FRAMES = 3


@dataclass(frozen=True)
class Segmentation:
    """The model's probabilities, on our frames."""

    chunks: list[tuple[slice, NDArray[np.float32]]]
    """Each chunk's frames, and (frames, 3) for its own three speakers, who are not those of any other chunk."""
    overlap: NDArray[np.float64]
    """That two people speak in each frame."""

    @property
    def likely_overlap(self) -> Mask:
        """The frames that are evidence of a second person."""
        return self.overlap > _LIKELY

    def overlapped(self, *, in_conversation: bool) -> Mask:
        """Return the frames to leave out. Where a second person is known to be there, a slight sign is enough."""
        found = self.overlap > _POSSIBLE
        if not in_conversation:
            found = ndimage.binary_propagation(self.likely_overlap, mask=found)
        return ndimage.binary_dilation(found, iterations=_MARGIN_FRAMES)


def segment(samples: Samples, wanted: Mask) -> Segmentation:
    """Run the model on half-overlapping chunks, wherever one holds a `wanted` frame."""
    session, last = _session(), max(len(wanted) - _CHUNK_FRAMES, 0)
    places = [slice(at, at + _CHUNK_FRAMES) for at in (*range(0, last, _CHUNK_FRAMES // 2), last)]
    places = [place for place in places if wanted[place].any()]

    def classes(place: slice) -> NDArray[np.float32]:
        chunk = samples[place.start * FRAME : place.stop * FRAME].astype(np.float32)
        chunk = np.pad(chunk, (0, _CHUNK_FRAMES * FRAME - len(chunk)))
        (logs,) = session.run(None, {session.get_inputs()[0].name: chunk[None, None]})[0]
        centres = (np.arange(len(wanted[place])) + 0.5) * FRAME
        return np.exp(logs.take(np.rint((centres - _FIRST_CENTRE) / _HOP).astype(int), axis=0, mode="clip"))

    chunks, overlap, counts = [], np.zeros(len(wanted)), np.zeros(len(wanted))
    for place, probabilities in zip(places, map_on_cores(classes, places), strict=True):
        chunks.append((place, probabilities[:, _ALONE]))
        overlap[place] += probabilities[:, _TOGETHER].sum(axis=1)
        counts[place] += 1
    return Segmentation(chunks, overlap / np.maximum(counts, 1))


@cache
def _session() -> Any:
    return open_session(fetch_file(MODEL, "onnx/model.onnx"))
