"""The commands that get a corpus ready for training."""

import json
from pathlib import Path
from typing import Annotated

import typer

from voxscreen.cli.common import AsJson, ClinicianVoice, Label, Mode, progress_bars

app = typer.Typer()
corpus_app = typer.Typer(help="Look at a corpus before training on it.", no_args_is_help=True)
app.add_typer(corpus_app, name="corpus")

CorpusPath = Annotated[
    Path,
    typer.Argument(metavar="CORPUS", help="A manifest (CSV or Excel), or the folder or zip of Androids or DAIC-WOZ."),
]


@corpus_app.command()
def check(
    path: CorpusPath,
    label: Label = None,
    voices: Annotated[bool, typer.Option("--voices", help="Also listen for second voices, as `train` does.")] = False,
    as_json: AsJson = False,
) -> None:
    """List what `train` would read, and every problem. Exits with 1 if there is one."""
    from voxscreen.labels import LabelRule
    from voxscreen.settings import ScoringSettings
    from voxscreen.training.corpus.read import read_corpus
    from voxscreen.training.corpus.visits import count_speakers, describe_classes
    from voxscreen.training.folds import fold_sizes, split_problems

    corpus = read_corpus(path, ScoringSettings(), split_problems, LabelRule.parse(label) if label else None)
    if listened := voices and not corpus.problems:
        from voxscreen.training.workspace import open_workspace

        with open_workspace(None, None, progress_bars()) as workspace:
            found = workspace.check_voices(corpus, corpus.left_out)
        corpus.problems += found.problems
        corpus.notes += found.notes
    sizes = fold_sizes(corpus.visits)
    summary = {
        "layout": corpus.layout,
        "speakers": count_speakers(corpus.visits),
        "positives": count_speakers(corpus.visits, 1),
        "visits": len(corpus.visits),
        "folds": list(sizes),
        "fold_sizes": list(sizes.values()),
        "notes": corpus.notes,
        "problems": corpus.all_problems,
    }
    if as_json:
        typer.echo(json.dumps(summary))
    else:
        if corpus.visits:
            typer.echo(f"Layout: {corpus.layout}. {describe_classes(corpus.visits)}")
            typer.echo(f"Folds: {', '.join(f'{name} ({size})' for name, size in sizes.items()) or 'none'}.")
        for line in [*corpus.notes, *([f"Problem: {each}" for each in corpus.all_problems] or ["No problems found."])]:
            typer.echo(line)
        if not (listened or corpus.problems) and (
            count := sum(each.is_open for visit in corpus.visits for each in visit.recordings)
        ):
            typer.echo(
                f"Not checked: whether an interviewer speaks in the recordings without turns ({count}). Add --voices."
            )
    raise typer.Exit(bool(corpus.all_problems))


@app.command()
def turns(
    audio: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="All the interviews at once.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for the turns files.")],
    patient_speech: Mode = "auto",
    clinician_voice: ClinicianVoice = None,
) -> None:
    """Write a turns file for each recording, to check and then train on. A voice that recurs is the interviewer."""
    from voxscreen import timeline
    from voxscreen.settings import ScoringSettings
    from voxscreen.training.voices.drafts import PATIENT, draft_turns
    from voxscreen.turns import check_selection

    check_selection(patient_speech, turns=False, clinician_voice=clinician_voice is not None)
    with progress_bars() as progress:
        drafts = draft_turns(
            audio,
            out,
            patient_speech=patient_speech,
            clinician_voice=clinician_voice,
            settings=ScoringSettings(),
            progress=progress,
        )
    for draft in drafts:
        speakers = ", ".join(f"{name} {timeline.total(own):.0f} s" for name, own in draft.turns.items())
        written = f"{typer.format_filename(draft.file)} has {speakers}." if speakers else ""
        typer.echo(f"{typer.format_filename(draft.audio)}: {' '.join(filter(None, (written, draft.remark)))}")
    typer.echo("Check each file against its recording, and name it in the manifest's column `turns`.")
    if any(draft.turns and PATIENT not in draft.turns for draft in drafts):
        typer.echo(
            "Where no voice is `patient`, rename each that is the patient's, or name one in a column `patient_label`."
        )
    raise typer.Exit(not all(draft.file.exists() for draft in drafts))
