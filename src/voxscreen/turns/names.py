"""Which of the names in a turns file is the patient's."""

from collections.abc import Sequence

from voxscreen.errors import BadInput
from voxscreen.tables import as_seen

_PATIENT = ("patient", "participant")
_MAX_NORMALISED = 256  # Unicode normalisation takes quadratic time on a long run of accents
_MAX_SHOWN = 120
_MAX_LISTED = 20


def plain(name: str) -> str:
    """Return `name` as it looks, with single spaces."""
    return " ".join((as_seen(name) if len(name) <= _MAX_NORMALISED else name).split())


def key(name: str) -> str:
    """Return what the spellings of one plain name have in common."""
    folded = name.casefold().replace("\u2019", "'")
    return folded.strip(" .:'\"") or folded


def patient_names(speakers: Sequence[str], label: str, name: str) -> set[str]:
    """Return the spellings of the patient's name among the `speakers` of the file `name`. `label` may be empty."""
    keys = {speaker: key(speaker) for speaker in speakers}
    if label:
        wanted = _labelled(set(keys.values()), key(plain(label)))
        return {speaker for speaker in speakers if keys[speaker] in wanted}
    patient = {speaker for speaker in speakers if keys[speaker] in _PATIENT}
    alike = [speaker for speaker in speakers if speaker not in patient and any(w in keys[speaker] for w in _PATIENT)]
    if patient and alike:
        raise BadInput(
            f"In {name}, {_shown(alike[0])} may be the patient too; it names {_listed(speakers)}. Give the patient's "
            "name as patient_label. Only turns with that very name are scored, so first rename any that differ.",
            "patient_ambiguous",
            names=_listed(speakers).replace("`", '"'),
        )
    return patient


def ask_for_label(speakers: Sequence[str], label: str, name: str) -> BadInput:
    """Return the refusal of a file in which no speaker is the patient."""
    if not speakers:
        return BadInput(
            f"{name} names no speaker, so no patient_label can match. Save it with the speakers' names.", "no_names"
        )
    wanted = _shown(plain(label)) if label else "`patient` or `participant`"
    return BadInput(
        f"{name} has no turn by {wanted}; it names {_listed(speakers)}. patient_label must be one of these.",
        "patient_not_named",
        names=_listed(speakers).replace("`", '"'),
    )


def _labelled(keys: set[str], label: str) -> set[str]:
    """Spaces are ignored only if that leaves one name, since `Ann A` and `Anna` may be two people."""
    if label in keys:
        return {label}
    unspaced = label.replace(" ", "")
    alike = {candidate for candidate in keys if candidate.replace(" ", "") == unspaced}
    return alike if len(alike) == 1 else set()


def _listed(speakers: Sequence[str]) -> str:
    distinct = list({key(speaker): speaker for speaker in speakers}.values())
    more = f" and {len(distinct) - _MAX_LISTED} more" if len(distinct) > _MAX_LISTED else ""
    return ", ".join(map(_shown, distinct[:_MAX_LISTED])) + more


def _shown(speaker: str) -> str:
    return f"`{speaker}`" if len(speaker) <= _MAX_SHOWN else f"`{speaker[:_MAX_SHOWN]}...`"
