"""Keeps a second voice out of training, and notices one voice under two ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from voxscreen.models.speakers.embedding import Encoder
from voxscreen.training.corpus.visits import Visit, natural_order
from voxscreen.training.voices.hearing import Heard
from voxscreen.training.voices.matching import Voices

_MOST_OF_ALL, _MOST_OF_A_CLASS = 1 / 2, 2 / 3  # actors in several moods reach a third, and a half
_ADVICE = (
    "A model would learn from the interviewer. For each of those recordings, do one of these in the manifest: "
    "name a turns file in a column `turns` (`voxscreen turns AUDIO... --out DIR` writes them, for you to check); "
    "name a recording of the interviewer alone in a column `clinician_voice`; "
    "or, if you have listened and only the patient speaks, write `all` in a column `patient_speech`."
)


@dataclass(frozen=True)
class VoiceCheck:
    problems: list[str]
    doubtful: list[Visit]
    """Taken for one person in several moods, although the service would have asked."""
    twins: list[list[str]]
    """Groups of speakers who seem to be one person."""

    @property
    def notes(self) -> list[str]:
        doubt = (
            f"These may hold a second voice: {', '.join(visit.name for visit in self.doubtful)}. Nothing else in the "
            "corpus points to an interviewer, so each is taken for one person in several moods. Listen to them, and "
            "then give their `turns`, or write `all` under `patient_speech`."
        )
        return [doubt] * bool(self.doubtful) + [
            f"Speakers {', '.join(ids)} seem to be the same voice. If they are one person, give them one id, "
            "with a column `visit`. Otherwise the model is tested on somebody whom it has learnt."
            for ids in self.twins
        ]


def check_voices(visits: Sequence[Visit], heard: Sequence[Heard], encoder: Encoder) -> VoiceCheck:
    """One recording cannot tell two people from one person's two moods, but the whole corpus often can."""
    voices = Voices(heard, encoder)
    asked = [number for number, each in enumerate(heard) if each.turns is None]
    twins = _twins(visits, {number: voices.twins(number) for number in range(len(heard))})
    if not (_too_many(visits, asked) or any(_is_interview(number, visits, heard, voices) for number in asked)):
        return VoiceCheck([], [visits[number] for number in asked], twins)
    problems = [
        f"Speaker {visit.name}: more than one voice may speak in "
        f"{', '.join(each.file.name for each in visit.recordings if each.is_open)}."
        for visit in (visits[number] for number in asked)
    ]
    return VoiceCheck([*problems, _ADVICE], [], twins)


def vouched(visit: Visit) -> Visit:
    """As if `patient_speech=all` had been written wherever it was left open."""
    recordings = [
        replace(each, patient_speech="all") if each.patient_speech == "auto" else each for each in visit.recordings
    ]
    return replace(visit, recordings=recordings)


def _is_interview(number: int, visits: Sequence[Visit], heard: Sequence[Heard], voices: Voices) -> bool:
    visit = visits[number]
    said_so = visit.clinician_voice or visit.recordings[0].patient_speech in ("left", "right")
    others = {visits[place].speaker for places in voices.elsewhere(number) for place in places} - {visit.speaker}
    several = len(heard[number].voices) > 1
    return bool(said_so or (several and (heard[number].overlapping or others)))


def _too_many(visits: Sequence[Visit], asked: list[int]) -> bool:
    """As a share of the visits of which the manifest says nothing."""

    def share(labels: tuple[int, ...]) -> float:
        unknown = [
            number
            for number, visit in enumerate(visits)
            if visit.label in labels and any(each.is_open for each in visit.recordings)
        ]
        return len(set(asked) & set(unknown)) / max(len(unknown), 1)

    return share((0, 1)) > _MOST_OF_ALL or max(share((0,)), share((1,))) > _MOST_OF_A_CLASS


def _twins(visits: Sequence[Visit], alike: Mapping[int, list[int]]) -> list[list[str]]:
    groups: dict[str, set[str]] = defaultdict(set)
    for number, others in alike.items():
        ids = {visits[place].speaker for place in (number, *others)}
        joined = ids.union(*(groups[id_] for id_ in ids))
        groups |= dict.fromkeys(joined, joined)
    distinct = {tuple(sorted(ids, key=natural_order)) for ids in groups.values() if len(ids) > 1}
    return sorted(map(list, distinct))
