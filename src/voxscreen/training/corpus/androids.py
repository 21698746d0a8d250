"""The interviews of the Androids Corpus, with its authors' folds."""

import re
from collections import defaultdict
from collections.abc import Mapping

from voxscreen.errors import BadInput
from voxscreen.tables import read_rows
from voxscreen.training.corpus.files import File, read_file
from voxscreen.training.corpus.visits import Corpus, Recording, Visit, natural_order

LAYOUT = "Androids"
_TERMS = (
    "The Androids Corpus is for non-commercial academic research and may not be passed on. "
    "Any other use of a model trained on it, in a clinic too, needs its owners' leave."
)
_ID = r"\d+_(?P<group>[PC])(?P<sex>[MF])(?P<age>\d+|x+)_\w"
_CLIP = re.compile(rf"(?P<id>{_ID})_\d+\.wav")
_FOLD = re.compile(r"fold ?(\d)", re.IGNORECASE)
_FOLD_LISTS = ("fold-lists.csv", "fold-list.csv")


def is_androids(files: Mapping[str, File]) -> bool:
    return any(name in files for name in _FOLD_LISTS) or any(_CLIP.fullmatch(name) for name in files)


def read_androids(files: Mapping[str, File]) -> Corpus:
    """Read the clips, which hold the patient's turns without the interviewer."""
    corpus = Corpus(LAYOUT, _TERMS, language="it")
    clips = defaultdict(list)
    for name in sorted(files, key=natural_order):
        if clip := _CLIP.fullmatch(name):
            clips[clip["id"]].append(Recording(files[name], patient_speech="all"))
    folds: dict[str, str] = {}
    with corpus.collecting():
        folds = _interview_folds(files, corpus)
    for id_ in sorted(folds.keys() - clips.keys()):
        corpus.problems.append(f"Speaker {id_} is in the fold list, but has no clips in Interview-Task/audio_clip.")
    for id_, recordings in clips.items():
        parts = re.fullmatch(_ID, id_)
        assert parts is not None
        visit = Visit(id_, int(parts["group"] == "P"), recordings, fold=folds.get(id_))
        visit.sex = "male" if parts["sex"] == "M" else "female"
        visit.age = float(parts["age"]) if parts["age"].isdigit() else None
        corpus.visits.append(visit)
    return corpus


def _interview_folds(files: Mapping[str, File], corpus: Corpus) -> dict[str, str]:
    """The list has the reading task's folds on the left, and the interviews' from the cell `Interview` on."""
    name = next((name for name in _FOLD_LISTS if name in files), None)
    if name is None:
        raise BadInput(f"{_FOLD_LISTS[0]} is missing. Point at the whole Androids-Corpus folder or its zip.")
    rows = read_rows(read_file(files[name]), name=name)
    cells = [(top, left, cell.strip("'\"")) for top, row in rows for left, cell in enumerate(row)]
    start = max((left for _, left, cell in cells if cell.lower() == "interview"), default=len(cells))
    numbers = {left: found[1] for _, left, cell in cells if left >= start and (found := _FOLD.fullmatch(cell))}
    below = max((top for top, _, cell in cells if _FOLD.fullmatch(cell)), default=0)
    folds: dict[str, str] = {}
    for top, left, id_ in cells:
        if id_ and top > below and left in numbers and folds.setdefault(id_, numbers[left]) != numbers[left]:
            corpus.problems.append(f"{name}: speaker {id_} is in two folds: {folds[id_]} and {numbers[left]}.")
    if not folds:
        raise BadInput(f"{name} lists nobody under the headings `Interview` and `fold1` to `fold5`.")
    return folds
