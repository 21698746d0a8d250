"""What every layout is read into."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.labels import LabelRule
from voxscreen.result import Span
from voxscreen.training.corpus.files import File

DOMAINS = ("site", "interviewer")
"""What a model must not tell the label by, besides the speaker."""


@dataclass
class Recording:
    file: File
    turns: list[Span] | None = None
    patient_speech: PatientSpeech = "auto"
    """As in an upload. It counts only without `turns`."""

    @property
    def is_open(self) -> bool:
        """Whether the patient's speech is still to be found."""
        return self.turns is None and self.patient_speech != "all"


@dataclass
class Visit:
    """One occasion on which a speaker was heard: recordings or, in a text-only corpus, a text for each segment.

    It is what a screening would be. In many corpora each speaker has only one.
    """

    speaker: str
    label: int
    recordings: list[Recording] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    id: str | None = None
    """Among the speaker's visits, if the corpus names them."""
    fold: str | None = None
    sex: str | None = None
    age: float | None = None
    site: str | None = None
    interviewer: str | None = None
    score: float | None = None
    """The questionnaire's total from which the label follows."""
    clinician_voice: File | None = None
    digest: str = ""
    """Of the audio and turns, or the texts. `read_corpus` fills it in."""
    marks: set[str] = field(default_factory=set)
    """Short digests of the whole, of each recording and of each long text, by which a bundle knows its own speakers."""

    @property
    def name(self) -> str:
        return self.speaker if self.id is None else f"{self.speaker} (visit {self.id})"


@dataclass
class Corpus:
    """`problems` prevent training. `notes` say what was left out or decided, and go into the report."""

    layout: str
    terms: str
    language: str | None = None
    label_rule: LabelRule | None = None
    visits: list[Visit] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    undecodable: dict[str, dict[str, str]] = field(default_factory=dict)
    """Why a screening would refuse a file, by its visit's name and its own. A run goes on without these visits."""

    @property
    def all_problems(self) -> list[str]:
        return self.problems + [
            f"Speaker {visit} will be left out. {name}: {why}"
            for visit, files in self.undecodable.items()
            for name, why in files.items()
        ]

    @property
    def left_out(self) -> dict[str, str]:
        """The reasons without the files' names, which may be a patient's name, for a report that is passed on."""
        return {
            name: f"{min(files.values())} `corpus check` names the file." for name, files in self.undecodable.items()
        }

    @property
    def text_only(self) -> bool:
        return any(visit.texts for visit in self.visits)

    @contextmanager
    def collecting(self, prefix: str = "") -> Iterator[None]:
        """Record an error as a problem and carry on, so that all of them are listed at once."""
        try:
            yield
        except VoxscreenError as error:
            self.problems.append(f"{prefix}{error}")


def count_speakers(visits: Iterable[Visit], label: int | None = None) -> int:
    """With a `label`, of those who have it at some visit."""
    return len({visit.speaker for visit in visits if label in (None, visit.label)})


def describe_classes(visits: Sequence[Visit]) -> str:
    """With repeat visits, a speaker can be in both classes."""
    sizes = [(sum(visit.label == label for visit in visits), count_speakers(visits, label)) for label in (1, 0)]
    if len(visits) == count_speakers(visits):
        return f"{len(visits)} speakers: {sizes[0][0]} patients (label 1) and {sizes[1][0]} controls."
    classes = " and ".join(
        f"{count} with label {1 - at} (of {people} speakers)" for at, (count, people) in enumerate(sizes)
    )
    return f"{count_speakers(visits)} speakers at {len(visits)} visits: {classes}."


def raise_problems(problems: list[str]) -> None:
    if problems:
        raise BadInput("\n  - ".join(["The corpus cannot be used as it is:", *problems]))


def natural_order(name: str) -> list[str | int]:
    """A sorting key under which `_10` comes after `_9`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]
