"""`voxscreen turns`: drafts a turns file for each recording, for a person to check."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from voxscreen import timeline
from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.models.speakers.embedding import load_encoder
from voxscreen.result import Span, Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.tables import write_table
from voxscreen.training.corpus.visits import Recording, Visit
from voxscreen.training.voices.hearing import Heard, hear_visit
from voxscreen.training.voices.matching import Voices

PATIENT, INTERVIEWER = "patient", "interviewer"
_LEAST_RECURRENCES = 2  # one could be the patient's other visit, with another interviewer
_LEAD = 2


@dataclass(frozen=True)
class Draft:
    audio: Path
    file: Path
    turns: dict[str, list[Span]]
    """Under each speaker's name. Empty if nothing was written."""
    remark: str = ""


def draft_turns(
    paths: Sequence[Path],
    out: Path,
    *,
    patient_speech: PatientSpeech,
    clinician_voice: Path | None,
    settings: ScoringSettings,
    progress: Progress,
) -> list[Draft]:
    """A file that is already there may hold somebody's corrections, and is kept."""
    files = _names(paths, out)
    heard, drafts = {}, {}
    for path in progress.track(files, description="Voices"):
        visit = Visit("", 0, [Recording(path, patient_speech=patient_speech)], clinician_voice=clinician_voice)
        try:
            heard[path] = hear_visit(visit, settings.model_copy(update={"min_speech_s": 1}))
        except Unscorable as refusal:
            drafts[path] = Draft(path, files[path], {}, str(refusal))
    voices = Voices(list(heard.values()), load_encoder(settings.speaker_model))
    for number, (path, each) in enumerate(heard.items()):
        turns, file = _named(each, [len(places) for places in voices.elsewhere(number)]), files[path]
        if file.exists():
            drafts[path] = Draft(path, file, {}, "The turns file was already there, and is kept.")
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        rows = sorted((*timeline.rounded(turn), name) for name, own in turns.items() for turn in own)
        write_table(file, ("start", "end", "speaker"), rows, encoding="utf-8")
        drafts[path] = Draft(
            path, file, turns, "" if PATIENT in turns else "Say which is the patient's: it may be several."
        )
    return [drafts[path] for path in files]


def _names(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Recordings of one name keep the folders that tell them apart."""
    whole = {Path(os.path.abspath(path)): path for path in paths}  # noqa: PTH100 - a link keeps its own name
    root = os.path.commonpath([path.parent for path in whole])
    nested = len({path.stem.casefold() for path in whole}) < len(whole)
    files = {
        given: out / (path.relative_to(root) if nested else Path(path.name)).with_suffix(".turns.csv")
        for path, given in whole.items()
    }
    if clash := [file for file, count in Counter(files.values()).items() if count > 1]:
        raise BadInput(f"Two recordings differ only in their extension, and both would be {clash[0]}. Rename one.")
    return files


def _named(heard: Heard, recurrences: list[int]) -> dict[str, list[Span]]:
    """The interviewer is the voice that recurs with other people, clearly more often than the rest."""
    if heard.turns is not None:
        asking = [turn for voice in heard.voices if voice.role == "clinician" for turn in voice.turns]
        return {PATIENT: heard.turns} | ({INTERVIEWER: asking} if asking else {})
    least = max(_LEAST_RECURRENCES, _LEAD * min(recurrences, default=0) + 1)
    others = [voice for voice, count in zip(heard.voices, recurrences, strict=True) if count < least]
    asking = timeline.merge(turn for voice in heard.voices if voice not in others for turn in voice.turns)
    named = {PATIENT if asking and len(others) == 1 else f"voice {voice.id}": voice.turns for voice in others}
    return named | ({INTERVIEWER: asking} if asking else {})
