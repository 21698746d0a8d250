"""What a run writes for programs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from voxscreen.stats.metrics import Prediction
from voxscreen.tables import write_table
from voxscreen.training.audit.effects import named_values
from voxscreen.training.features.stored import VisitFeatures

Record = Mapping[str, object]


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def prediction_record(each: Prediction, **more: object) -> Record:
    scores = {"mean_logit": each.mean_logit, "probability": each.probability, "outcome": each.outcome}
    return {**_whose(each), **scores, **more, "score": each.visit.score}


def segment_records(each: Prediction, features: VisitFeatures) -> list[Record]:
    values = named_values(features)
    return [
        {**_whose(each), "segment": number + 1}
        | dict(zip(("start_s", "end_s"), features.times[number] if features.times else (), strict=False))
        | {"logit": logit}
        | {name: round(float(column[number]), 6) for name, column in values.items()}
        for number, logit in enumerate(each.segment_logits)
    ]


def write_records(path: Path, records: Sequence[Record]) -> None:
    """A column that is empty throughout is left out."""
    header = [name for name in records[0] if any(record[name] is not None for record in records)]
    write_table(path, header, ([record[name] for name in header] for record in records), encoding="utf-8")


def _whose(each: Prediction) -> Record:
    return {"speaker": each.visit.speaker, "visit": each.visit.id, "fold": each.fold, "label": each.label}
