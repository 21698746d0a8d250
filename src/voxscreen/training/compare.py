"""`voxscreen compare`: paired tests between finished runs, from their predictions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from voxscreen.errors import BadInput
from voxscreen.estimates import Estimate
from voxscreen.stats import metrics
from voxscreen.stats.metrics import Prediction
from voxscreen.stats.paired import auc_lead, mcnemar
from voxscreen.tables import read_table
from voxscreen.training.corpus.files import read_file
from voxscreen.training.corpus.visits import Visit, count_speakers

Predictions = dict[tuple[str, str], Prediction]
"""Under the speaker and the visit."""


@dataclass(frozen=True)
class Comparison:
    """A run against the first one, on the visits that both have."""

    run: str
    reference: str
    speakers: int
    visits: int
    unpaired: int
    """Visits that only one of the two has."""
    auc: Estimate
    reference_auc: Estimate
    auc_difference: Estimate
    delong_p: float
    mcnemar_p: float


def compare(paths: Sequence[Path]) -> list[Comparison]:
    """Each path is a run's folder or its predictions.csv. That of a study holds several runs."""
    runs = [run for path in paths for run in _read(path).items()]
    if len(runs) < 2:
        raise BadInput("Name at least two runs to compare.")
    return [_compared(*runs[0], *run) for run in runs[1:]]


def _compared(first_name: str, first: Predictions, name: str, run: Predictions) -> Comparison:
    shared = sorted(first.keys() & run.keys())
    theirs, ours = [first[key] for key in shared], [run[key] for key in shared]
    if differing := [one.visit.name for one, two in zip(theirs, ours, strict=True) if one.label != two.label]:
        raise BadInput(
            f"{first_name} and {name} give speaker {differing[0]} different labels, so they cannot be paired."
        )
    reference_auc, auc = metrics.auc(theirs), metrics.auc(ours)
    if reference_auc is None or auc is None:
        raise BadInput(f"{first_name} and {name} have no speakers of both classes in common. Run both on one corpus.")
    speakers, unpaired = count_speakers(each.visit for each in ours), len(first.keys() ^ run.keys())
    lead, p = auc_lead(ours, metrics.logits_of(theirs))
    return Comparison(
        name, first_name, speakers, len(shared), unpaired, auc, reference_auc, lead, p, mcnemar(theirs, ours)
    )


def _read(path: Path) -> dict[str, Predictions]:
    file = path / "predictions.csv" if path.is_dir() else path
    rows = read_table(read_file(file), name=str(file), required=("speaker", "label", "mean_logit"))
    runs: dict[str, Predictions] = defaultdict(dict)
    for row in rows:
        run = runs[f"{path} ({row.get('variant')} seed {row.get('run')})"]
        key, label = (row.get("speaker"), row.get("visit")), row.number("label")
        if key in run or label not in (0, 1):
            raise row.error("the speaker is listed twice." if key in run else "the label must be 0 or 1.")
        visit = Visit(key[0], int(label), id=key[1] or None)
        run[key] = Prediction(visit, row.get("fold"), row.number("mean_logit"), "indeterminate")
    if not runs:
        raise BadInput(f"{file} has no rows below its header.")
    return runs if len(runs) > 1 else {str(path): runs.popitem()[1]}
