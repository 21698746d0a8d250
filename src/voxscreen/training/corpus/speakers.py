"""What every layout is read into."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.result import Span

File = Path | zipfile.Path


@dataclass
class Recording:
    file: File
    turns: list[Span] | None = None
    """None if the whole file is the speaker's."""


@dataclass
class Speaker:
    """One person, with recordings or, in a text-only corpus, a text for each segment."""

    id: str
    label: int
    recordings: list[Recording] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    fold: str | None = None
    sex: str | None = None
    age: float | None = None
    site: str | None = None
    digest: str = ""
    """Of the speaker's audio and turns, or texts. `read_corpus` fills it in."""
    marks: set[str] = field(default_factory=set)
    """Short digests of the whole, of each recording and of each long text, by which a bundle knows its own speakers."""


@dataclass
class Corpus:
    """`problems` prevent training. `notes` say what was left out or decided, and go into the report."""

    layout: str
    terms: str
    language: str | None = None
    speakers: list[Speaker] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    undecodable: dict[str, dict[str, str]] = field(default_factory=dict)
    """Why a screening would refuse a file, by its speaker's id and its name. A run goes on without these speakers."""

    @property
    def all_problems(self) -> list[str]:
        return self.problems + [
            f"Speaker {id_} will be left out. {name}: {why}"
            for id_, files in self.undecodable.items()
            for name, why in files.items()
        ]

    @property
    def left_out(self) -> dict[str, str]:
        """The reasons without the files' names, which may be a patient's name, for a report that is passed on."""
        return {id_: f"{min(files.values())} `corpus check` names the file." for id_, files in self.undecodable.items()}

    @property
    def text_only(self) -> bool:
        return any(speaker.texts for speaker in self.speakers)

    @contextmanager
    def collecting(self, prefix: str = "") -> Iterator[None]:
        """Record an error as a problem and carry on, so that all of them are listed at once."""
        try:
            yield
        except VoxscreenError as error:
            self.problems.append(f"{prefix}{error}")


def raise_problems(problems: list[str]) -> None:
    if problems:
        raise BadInput("\n  - ".join(["The corpus cannot be used as it is:", *problems]))


def read_file(file: File) -> bytes:
    with _explained(file):
        return file.read_bytes()


def open_file(file: File) -> BinaryIO:
    """A member of a zip is read into memory, where the decoder can seek without inflating it again."""
    with _explained(file):
        return file.open("rb") if isinstance(file, Path) else io.BytesIO(file.read_bytes())


def natural_order(name: str) -> list[str | int]:
    """A sorting key under which `_10` comes after `_9`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]


@contextmanager
def _explained(file: File) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, KeyError) as error:
        raise BadInput(f"{file} is missing.") from error
    except Exception as error:  # each of a zip's compressors has errors of its own
        raise BadInput(f"{file} cannot be read: {error}.") from error
