"""Fills in the templates: the report, the model card and a study's tables."""

from dataclasses import replace
from pathlib import Path

import jinja2
from scipy.special import expit

from voxscreen.estimates import show
from voxscreen.stats import metrics
from voxscreen.training.report import plots
from voxscreen.training.report.cautions import DEGRADATIONS, SHORTCUTS
from voxscreen.training.report.findings import (
    Findings,
)
from voxscreen.training.report.tables import prediction_record, segment_records, write_json, write_records

FIGURES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "recall": "Sensitivity (recall)",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "f1": "F1",
    "brier": "Brier score",
}
OUTCOME_FIGURES = {
    "patients_found": "Patients called positive",
    "patients_missed": "Patients called negative",
    "controls_cleared": "Controls called negative",
    "false_alarms": "Controls called positive",
    "abstained": "Indeterminate (abstentions)",
    "unfamiliar": "Unfamiliar speech",
    "unfamiliar_patients": "Patients with unfamiliar speech",
    "unfamiliar_controls": "Controls with unfamiliar speech",
    "decided_accuracy": "Accuracy without the abstentions",
}
HEADLINES = ("auc", "balanced_accuracy", "patients_missed", "false_alarms", "abstained")
"""Uneven classes flatter none of these."""


def render(template: str, path: Path, **context: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"show": show, "probability": lambda logit: f"{expit(logit):.0%}"}
    names = {
        "FIGURES": FIGURES,
        "OUTCOME_FIGURES": OUTCOME_FIGURES,
        "HEADLINES": HEADLINES,
        "SHORTCUTS": SHORTCUTS,
        "DEGRADATIONS": DEGRADATIONS,
    }
    page = environment.get_template(template).render(metrics=metrics, plots=plots, **names, **context)
    path.write_text(page, encoding="utf-8", newline="\n")


def write_results(out: Path, findings: Findings, bundle_id: str, **run: object) -> None:
    """Write metrics.json, predictions.csv, segments.csv and report.html. `run` adds columns to the predictions."""
    write_json(out / "metrics.json", {"bundle": bundle_id, **findings.summary()})
    shown = [replace(each, outcome="demo_only") if findings.demo else each for each in findings.predictions]
    pairs = list(zip(shown, findings.tested, strict=True))
    records = [prediction_record(each, **run, clinical_score=features.clinical_score) for each, features in pairs]
    write_records(out / "predictions.csv", records)
    write_records(out / "segments.csv", [record for pair in pairs for record in segment_records(*pair)])
    render("report.html", out / "report.html", found=findings, bundle_id=bundle_id)
