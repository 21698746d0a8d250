"""The Python interface: `voxscreen.load` and `voxscreen.train`. Both raise `voxscreen.VoxscreenError`."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, get_args

from voxscreen.bundle import Bundle, read_bundle
from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.models.screener import Screener
from voxscreen.models.speakers.patient import Selection
from voxscreen.result import NeedsInput, Result
from voxscreen.settings import ScoringSettings
from voxscreen.turns import check_selection, read_turns

Place = str | PathLike[str]


class Model:
    """A verified bundle. Its pretrained models are loaded by the first screening, and then kept."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._screener = Screener(bundle, ScoringSettings())

    def screen(
        self,
        audio: Place | Sequence[Place],
        *,
        patient_speech: PatientSpeech = "auto",
        turns: Place | None = None,
        patient_label: str = "",
        clinician_voice: Place | None = None,
    ) -> Result:
        """Screen one patient. Several files are the parts of one recording, in order.

        A recording that cannot be judged gives the outcome `unscorable`, with its reasons.
        """
        if patient_speech not in get_args(PatientSpeech):
            raise BadInput(f"patient_speech must be one of {', '.join(get_args(PatientSpeech))}.")
        check_selection(
            patient_speech, turns=bool(turns), clinician_voice=bool(clinician_voice), patient_label=bool(patient_label)
        )
        if not (parts := [audio] if isinstance(audio, str | PathLike) else audio):
            raise BadInput("There is no recording to screen.")
        with ExitStack() as files:

            def opened(place: Place, *, seekable: bool = True) -> BinaryIO:
                if seekable and Path(place).exists() and not Path(place).is_file():
                    raise BadInput(f"{place} is a folder, a pipe or a device. Save the recording to a file first.")
                try:
                    return files.enter_context(Path(place).open("rb"))
                except OSError as error:
                    raise BadInput(f"{place} cannot be read: {error.strerror}.") from error

            spans = None
            if turns:
                spans = read_turns(
                    opened(turns, seekable=False).read(), name=Path(turns).name, patient_label=patient_label
                )
            selection = Selection(patient_speech, spans, opened(clinician_voice) if clinician_voice else None)
            try:
                return self._screener.screen([*map(opened, parts)], selection)
            except NeedsInput as question:
                return question.result


@dataclass(frozen=True)
class Run:
    """What training wrote."""

    out: Path
    metrics: dict[str, Any]
    """The content of metrics.json."""

    @property
    def bundle(self) -> Path:
        return self.out / "bundle"

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    @property
    def predictions(self) -> Path:
        return self.out / "predictions.csv"

    @property
    def segments(self) -> Path:
        return self.out / "segments.csv"


def load(bundle: Place) -> Model:
    return Model(read_bundle(Path(bundle)))


def train(
    corpus: Place,
    *,
    out: Place,
    preset: str = "paper",
    language: str | None = None,
    label: str | None = None,
    seed: int = 0,
    features: Place | None = None,
    **settings: object,
) -> Run:
    """As `voxscreen train`. `settings` are those of `--set`."""
    from rich.progress import Progress

    from voxscreen.training import config
    from voxscreen.training.corpus.read import read_usable
    from voxscreen.training.train import train
    from voxscreen.training.workspace import open_workspace

    overrides = config.overrides_of(
        [f"{key}={'none' if value is None else value}" for key, value in settings.items()], language
    )
    read = read_usable(Path(corpus), config.corpus_check(overrides), label)
    with open_workspace(Path(out), Path(features) if features else None, Progress(disable=True)) as workspace:
        train(read, workspace, preset=preset, overrides=overrides, seed=seed)
    return Run(Path(out), json.loads(Path(out, "metrics.json").read_bytes()))
