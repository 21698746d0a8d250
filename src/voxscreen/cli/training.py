"""The commands that make and test models."""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.cli.common import AsJson, Label, progress_bars
from voxscreen.cli.corpus import CorpusPath

if TYPE_CHECKING:
    from voxscreen.training.corpus.visits import Corpus
    from voxscreen.training.folds import Check
    from voxscreen.training.report.findings import Findings
    from voxscreen.training.workspace import Workspace

app = typer.Typer()

Out = Annotated[Path, typer.Option(help="The folder for the results. Run again with the same one to resume.")]
Preset = Annotated[str, typer.Option(help="The pretrained models: paper, fast or tiny.")]
Language = Annotated[
    str | None, typer.Option(help="Whisper's code for it. For audio, the default is the corpus's own, or else it.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="Decides the folds and the first weights.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as recipe=paper. Repeatable.")
]
SharedFeatures = Annotated[
    Path | None, typer.Option(help="A feature cache to share between runs. It holds transcripts. Default: in --out.")
]


@app.command()
def train(
    path: CorpusPath,
    out: Out,
    preset: Preset = "paper",
    language: Language = None,
    label: Label = None,
    seed: Seed = 0,
    assignments: Assignments = None,
    features: SharedFeatures = None,
) -> None:
    """Cross-validate a model on a corpus, and write its bundle and a report of what it is worth."""
    from voxscreen.training.config import corpus_check, overrides_of

    overrides = overrides_of(assignments, language)
    corpus = _read(path, corpus_check(overrides), label)
    from voxscreen.training.train import train

    with _workspace(out, features) as workspace:
        findings = train(corpus, workspace, preset=preset, overrides=overrides, seed=seed)
    _print(findings)
    typer.echo(f"Report: {out / 'report.html'}\nBundle: {out / 'bundle'}")


@app.command()
def study(
    name: Annotated[str, typer.Argument(metavar="STUDY", help="table3, table5, table6, or a TOML file with a grid.")],
    path: CorpusPath,
    out: Out,
    runs: Annotated[int, typer.Option(min=1, max=100, help="How many seeds to run each variant with.")] = 3,
    preset: Preset = "paper",
    language: Language = None,
    label: Label = None,
    seed: Seed = 0,
    assignments: Assignments = None,
    features: SharedFeatures = None,
) -> None:
    """Compare variants of the model over repeated runs: one of the paper's tables, or a grid of your own."""
    from voxscreen.training.config import corpus_check, overrides_of
    from voxscreen.training.study import read_study, run_study

    overrides, chosen = overrides_of(assignments, language), read_study(name)
    corpus = _read(path, corpus_check(overrides), label)
    with _workspace(out, features) as workspace:
        tables = run_study(
            chosen, corpus, workspace, preset=preset, overrides=overrides, seeds=range(seed, seed + runs)
        )
    typer.echo(tables.read_text(encoding="utf-8"))
    typer.echo(f"Tables: {tables}")


@app.command()
def evaluate(
    bundle: Annotated[Path, typer.Argument(help="The folder that `train` wrote as DIR/bundle.")],
    path: CorpusPath,
    out: Annotated[Path | None, typer.Option(help="A folder for the report. Without it, nothing is kept.")] = None,
    label: Label = None,
    robustness_speakers: Annotated[int, typer.Option(min=0, help="How many to score again on worse audio.")] = 24,
    features: SharedFeatures = None,
    as_json: AsJson = False,
) -> None:
    """Test a bundle on another corpus, without the speakers that it learnt from."""
    from voxscreen.bundle import read_bundle
    from voxscreen.training.folds import class_problems

    model = read_bundle(bundle)
    corpus = _read(path, class_problems, label)
    from voxscreen.training.evaluate import evaluate

    with _workspace(out, features) as workspace:
        findings = evaluate(model, corpus, workspace, robustness_speakers=robustness_speakers)
    if as_json:
        typer.echo(json.dumps(findings.summary()))
    else:
        _print(findings)
        typer.echo(f"Report: {out / 'report.html'}" if out else "Add --out DIR for the full report.")


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="Their folders, or their predictions.csv.")],
    as_json: AsJson = False,
) -> None:
    """Test whether runs differ from the first one, on the speakers that they share."""
    from voxscreen.training.compare import compare

    found = compare(runs)
    if as_json:
        typer.echo(json.dumps([asdict(each) for each in found]))
        return
    for each in found:
        typer.echo(f"{each.run} against {each.reference}, on {each.speakers} speakers ({each.visits} visits):")
        for title, estimate in (
            ("AUC", each.auc),
            ("The first's AUC", each.reference_auc),
            ("Difference", each.auc_difference),
        ):
            typer.echo("  {:17}{:.3f} ({:.3f} to {:.3f})".format(title, *estimate))
        typer.echo(f"  DeLong's test of the AUCs: p = {each.delong_p:.3g}")
        typer.echo(f"  McNemar's test of the decisions at one half: p = {each.mcnemar_p:.3g}")
        if each.unpaired:
            typer.echo(f"  Left out, because only one of the two has them: {each.unpaired} visits.")
    if len(found) > 1:
        typer.echo(f"These are {len(found)} comparisons. Multiply a p-value by that before you rely on it.")


def _read(path: Path, check: "Check", label: str | None) -> "Corpus":
    from voxscreen.training.corpus.read import read_usable

    corpus = read_usable(path, check, label)
    for note in corpus.notes:
        typer.echo(note, err=True)
    return corpus


def _workspace(out: Path | None, features: Path | None) -> AbstractContextManager["Workspace"]:
    from voxscreen.training.workspace import open_workspace

    return open_workspace(out, features, progress_bars())


def _print(findings: "Findings") -> None:
    from voxscreen.estimates import show
    from voxscreen.training.report.render import FIGURES, HEADLINES, OUTCOME_FIGURES

    pooled, titles = findings.pooled, FIGURES | OUTCOME_FIGURES
    typer.echo(f"Tested on {findings.classes} With 95% intervals:")
    for name in (*HEADLINES, "unfamiliar"):
        typer.echo(f"  {titles[name]:30}{show(pooled[name], name)}")
    if peer := findings.clinical_encoder:
        typer.echo(f"  {'AUC of DAM alone':30}{show(peer['auc'], 'auc')}")
    for visit, why in findings.left_out.items():
        typer.echo(f"Left out {visit}: {why}")
    for warning in findings.warnings:
        typer.echo(f"Warning: {warning}")
    for note in findings.features.voices.notes:
        typer.echo(note)
