"""The commands that make and test models."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from voxscreen.training.corpus.speakers import Corpus
    from voxscreen.training.report.findings import Findings
    from voxscreen.training.workspace import Workspace

app = typer.Typer()
corpus_app = typer.Typer(help="Look at a corpus before training on it.", no_args_is_help=True)
app.add_typer(corpus_app, name="corpus")

CorpusPath = Annotated[
    Path, typer.Argument(metavar="CORPUS", help="A manifest, or the folder or zip of Androids or DAIC-WOZ.")
]
Out = Annotated[Path, typer.Option(help="The folder for the results. Run again with the same one to resume.")]
Preset = Annotated[str, typer.Option(help="The pretrained models: paper, fast or tiny.")]
Language = Annotated[str | None, typer.Option(help="Whisper's code for it. Default: the corpus's own, or else it.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="Decides the folds and the first weights.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as recipe=paper. Repeatable.")
]
SharedFeatures = Annotated[
    Path | None, typer.Option(help="A feature cache to share between runs. It holds transcripts. Default: in --out.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@corpus_app.command()
def check(path: CorpusPath, as_json: AsJson = False) -> None:
    """List what `train` would read, and every problem, without loading a model. Exits with 1 if there is one."""
    from voxscreen.training.folds import fold_sizes

    corpus = _read(path)
    sizes = fold_sizes(corpus.speakers)
    summary = {
        "layout": corpus.layout,
        "speakers": len(corpus.speakers),
        "positives": sum(speaker.label for speaker in corpus.speakers),
        "folds": list(sizes),
        "fold_sizes": list(sizes.values()),
        "notes": corpus.notes,
        "problems": corpus.all_problems,
    }
    if as_json:
        typer.echo(json.dumps(summary))
    else:
        typer.echo("Layout: {layout}. Speakers: {speakers}, of whom {positives} have label 1.".format(**summary))
        typer.echo(f"Folds: {', '.join(f'{name} ({size})' for name, size in sizes.items()) or 'none'}.")
        for line in [*corpus.notes, *([f"Problem: {each}" for each in corpus.all_problems] or ["No problems found."])]:
            typer.echo(line)
    raise typer.Exit(bool(corpus.all_problems))


@app.command()
def train(
    path: CorpusPath,
    out: Out,
    preset: Preset = "paper",
    language: Language = None,
    seed: Seed = 0,
    assignments: Assignments = None,
    features: SharedFeatures = None,
) -> None:
    """Cross-validate a model on a corpus, and write its bundle and a report of what it is worth."""
    overrides = _overrides(assignments, language)
    corpus = _usable(_read(path))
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
    seed: Seed = 0,
    assignments: Assignments = None,
    features: SharedFeatures = None,
) -> None:
    """Compare variants of the model over repeated runs: one of the paper's tables, or a grid of your own."""
    from voxscreen.training.study import read_study, run_study

    overrides, chosen = _overrides(assignments, language), read_study(name)
    corpus = _usable(_read(path))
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
    robustness_speakers: Annotated[int, typer.Option(min=0, help="How many to score again on worse audio.")] = 24,
    features: SharedFeatures = None,
    as_json: AsJson = False,
) -> None:
    """Test a bundle on another corpus."""
    from voxscreen.bundle import read_bundle

    model = read_bundle(bundle)
    corpus = _usable(_read(path, for_training=False))
    from voxscreen.training.evaluate import evaluate

    with tempfile.TemporaryDirectory() as scratch, _workspace(out or Path(scratch), features) as workspace:
        findings = evaluate(model, corpus, workspace, robustness_speakers=robustness_speakers)
    if as_json:
        typer.echo(json.dumps(findings.summary()))
    else:
        _print(findings)
        typer.echo(f"Report: {out / 'report.html'}" if out else "Add --out DIR for the full report.")


def _read(path: Path, *, for_training: bool = True) -> "Corpus":
    from voxscreen.settings import ScoringSettings
    from voxscreen.training.corpus.read import read_corpus
    from voxscreen.training.folds import class_problems, split_problems

    return read_corpus(path, ScoringSettings(), split_problems if for_training else class_problems)


def _usable(corpus: "Corpus") -> "Corpus":
    from voxscreen.training.corpus.speakers import raise_problems

    raise_problems(corpus.problems and corpus.all_problems)
    for note in corpus.notes:
        typer.echo(note, err=True)
    return corpus


def _overrides(assignments: list[str] | None, language: str | None) -> dict[str, str]:
    from voxscreen.training.config import parse_assignments

    return parse_assignments(assignments or []) | ({"language": language.lower()} if language else {})


@contextmanager
def _workspace(out: Path, features: Path | None) -> Iterator["Workspace"]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from voxscreen.settings import ScoringSettings
    from voxscreen.training.workspace import Workspace

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=Console(stderr=True), refresh_per_second=2)
    workspace = Workspace(out, features, ScoringSettings(), progress)
    with workspace.held(), progress:
        yield workspace


def _print(findings: "Findings") -> None:
    from voxscreen.training.report.render import FIGURES, OUTCOME_FIGURES, show

    pooled, titles = findings.pooled, FIGURES | OUTCOME_FIGURES
    typer.echo(f"{len(findings.predictions)} test speakers, with 95% intervals:")
    for name in ("auc", "accuracy", "recall", "specificity", "abstained", "unfamiliar", "decided_accuracy"):
        typer.echo(f"  {titles[name]:30}{show(pooled[name], name)}")
    for speaker, why in findings.left_out.items():
        typer.echo(f"Left out {speaker}: {why}")
    for warning in findings.warnings:
        typer.echo(f"Warning: {warning}")
