"""`voxscreen models validate`, `refit` and `attach`: what a bundle is worth on this installation's patients."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.cli.common import AsJson, BundleId, OneClinic, clinic_id_of, open_store, operator, print_table

if TYPE_CHECKING:
    from voxscreen.validation import Validation

app = typer.Typer()

Label = Annotated[str | None, typer.Option(metavar="RULE", help='`diagnosis`, or a rule such as "phq9>=10".')]

_FIGURES = {
    "auc": "AUC",
    "sensitivity": "Sensitivity (called positive)",
    "patients_missed": "With label 1, called negative",
    "specificity": "Specificity (called negative)",
    "false_alarms": "With label 0, called positive",
    "abstained": "Indeterminate",
    "unfamiliar": "Unfamiliar speech",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope (ideally 1)",
    "calibration_offset": "Calibration offset (ideally 0)",
}
_VERDICTS = {
    "beats_chance": "It beats chance here.",
    "no_better_than_chance": "It is no better than chance here. Activating it needs --force.",
    "open": "It is not yet known whether it beats chance here.",
}
_NOTES = {
    "seen_in_training": "Left out, because it learnt from them",
    "refused": "Left out, because it could not score their recording",
    "unblinded": "Patients whose result was visible to whoever gave the label",
    "unchecked": "Patients whose result is too old to compare with its training corpus",
    "waiting": "Recordings that it has yet to score",
    "failed": "Recordings on which it failed (see the worker's log, then run `models shadow` again)",
}


@app.command()
def validate(bundle_id: BundleId, clinic: OneClinic = None, label: Label = None, as_json: AsJson = False) -> None:
    """Show a bundle's record on the labelled patients whom it has scored and did not learn from."""
    from voxscreen.store.validation import validate

    store = open_store()
    found = validate(store, bundle_id, clinic_id_of(store, clinic), label)
    if as_json:
        typer.echo(found.model_dump_json())
    else:
        _print(found)


@app.command()
def refit(
    bundle_id: BundleId,
    out: Annotated[Path, typer.Option(help="A new folder for the new bundle.")],
    clinic: OneClinic = None,
    label: Label = None,
) -> None:
    """Fit a bundle's calibration, thresholds and familiar range to the patients that `validate` counts."""
    from voxscreen.estimates import show
    from voxscreen.store import audit, bundles, followup, scores
    from voxscreen.store.cohort import cohort_of
    from voxscreen.store.jobs import BundleSource
    from voxscreen.store.unpacking import unpack
    from voxscreen.store.validation import rule_for, validate
    from voxscreen.training.corpus.visits import Visit
    from voxscreen.training.refit import Patient, refit

    store = open_store()
    with store.read() as tx:
        source = BundleSource.stored(tx, row := bundles.find(tx, bundle_id))
    bundle = unpack(source, store.blobs, store.settings)
    cohort = cohort_of(store, bundle.id, clinic_id := clinic_id_of(store, clinic))
    rule = rule_for(bundle.contents, cohort, label)
    with store.read() as tx:
        patients = [
            Patient(
                Visit(each.speaker, each.label, marks=each.marks),
                each.mean_logit or 0,
                not each.score.unfamiliar,
                scores.moments_of(tx, each.score.id),
            )
            for each in cohort.counted(rule)
        ]
    new = refit(bundle, patients, out, label=str(rule or followup.DIAGNOSIS))
    with store.write() as tx:
        audit.record(tx, operator(), "bundle_refitted", row.id)
    before, after = validate(store, bundle_id, clinic_id, label, cohort).figures, new.contents.evaluation.estimates
    after |= {"sensitivity": after["patients_found"], "specificity": after["controls_cleared"]}
    typer.echo(f"Wrote the bundle {new.id} to {out}. Cross-validated on {len(patients)} patients:")
    rows = (
        (title, show(before[name], name), show(after[name], name)) for name, title in _FIGURES.items() if name in after
    )
    print_table(("FIGURE", "BEFORE", "AFTER"), rows)
    if new.contents.familiar_range == bundle.contents.familiar_range:
        typer.echo("The familiar range stays as it was, because too few of their recordings are still kept.")
    typer.echo(f"Add it with `voxscreen models add {out}`.")


@app.command()
def attach(
    bundle_id: BundleId,
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The --out of `voxscreen evaluate`.")],
) -> None:
    """Keep the result of `evaluate` with a bundle. A poor one stands against activating it."""
    from voxscreen.bundle import read_evaluations
    from voxscreen.errors import BadInput
    from voxscreen.estimates import show
    from voxscreen.store import bundles

    with open_store().write() as tx:
        row = bundles.find(tx, bundle_id)
        if not (evaluations := read_evaluations(folder, row.name)):
            raise BadInput(
                f"{folder} holds no evaluation of the bundle {row.name} on speakers that are new to it. "
                f"Run `voxscreen evaluate BUNDLE CORPUS --out {folder}`."
            )
        bundles.attach(tx, row, evaluations)
    for each in evaluations:
        verdict = " That is no better than chance." * each.shown_useless
        typer.echo(f"Attached an AUC of {show(each.estimates['auc'], 'auc')} on {each.speakers} speakers.{verdict}")


def _print(found: "Validation") -> None:
    from voxscreen.estimates import show

    typer.echo(f"{found.model}. Patients: {found.patients}. With label 1 ({found.label}): {found.positives}.")
    if found.patients:
        for name, title in _FIGURES.items():
            typer.echo(f"  {title:32}{show(found.figures[name], name)}")
    elif not (found.waiting or found.seen_in_training or found.refused):
        typer.echo("It has scored nobody with that label. Give labels, choose another --label, or make it a shadow.")
    columns = ("auc", "sensitivity", "specificity", "abstained")
    for trait, groups in found.groups.items():
        rows = (
            (name, each.patients, *(show(each.figures[key], key) for key in columns)) for name, each in groups.items()
        )
        print_table([title.upper() for title in (trait, "patients", *columns)], rows)
    for each in found.paired:
        typer.echo(
            f"Against {each.model}, which is in service, on {each.patients} patients: "
            f"a lead in AUC of {show(each.lead, 'auc')}, p = {each.p:.2g}."
        )
    for other in found.outside:
        typer.echo(f"On {other.speakers} speakers of another corpus: an AUC of {show(other.estimates['auc'], 'auc')}.")
    for name, note in _NOTES.items():
        if count := getattr(found, name):
            typer.echo(f"{note}: {count}.")
    typer.echo(_VERDICTS[found.verdict])
    if count := found.more_patients.to_settle:
        typer.echo(f"About {count} more patients would settle it.")
    if count := found.more_patients.for_sensitivity:
        typer.echo(f"About {count} more patients would give its sensitivity to within 10 points.")
