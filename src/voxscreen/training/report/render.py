"""Fills in the templates: the report, the model card and a study's tables."""

from dataclasses import replace
from pathlib import Path

import jinja2
from scipy.special import expit

from voxscreen.estimates import Estimate
from voxscreen.training import metrics
from voxscreen.training.report import plots
from voxscreen.training.report.findings import (
    DEGRADATIONS,
    SHORTCUTS,
    Findings,
    write_json,
    write_predictions,
)

FIGURES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "recall": "Sensitivity (recall)",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "brier": "Brier score",
}
OUTCOME_FIGURES = {
    "abstained": "Indeterminate (abstentions)",
    "unfamiliar": "Unfamiliar speech",
    "unfamiliar_patients": "Patients with unfamiliar speech",
    "unfamiliar_controls": "Controls with unfamiliar speech",
    "decided_accuracy": "Accuracy on the rest",
    "patients_found": "Patients called positive",
    "patients_missed": "Patients called negative",
    "controls_cleared": "Controls called negative",
    "false_alarms": "Controls called positive",
}


def show(estimate: Estimate | None, name: str = "") -> str:
    """A figure and its interval: as percentages, unless `name` is that of a figure that is no share of people."""
    if estimate is None:
        return "n/a"
    value, low, high = (format(each, ".2f" if name in ("auc", "brier") else ".0%") for each in estimate)
    return f"{value} ({low} to {high})"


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
        "SHORTCUTS": SHORTCUTS,
        "DEGRADATIONS": DEGRADATIONS,
    }
    page = environment.get_template(template).render(metrics=metrics, plots=plots, **names, **context)
    path.write_text(page, encoding="utf-8", newline="\n")


def write_results(out: Path, findings: Findings, bundle_id: str, **run: object) -> None:
    """Write metrics.json, predictions.csv and report.html. `run` gives further columns of the predictions."""
    write_json(out / "metrics.json", {"bundle": bundle_id, **findings.summary()})
    shown = [replace(each, outcome="demo_only") if findings.demo else each for each in findings.predictions]
    write_predictions(out / "predictions.csv", [(run, shown)])
    render("report.html", out / "report.html", found=findings, bundle_id=bundle_id)
