"""`voxscreen export`: from confirmed screenings back to a corpus."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxscreen.cli.common import Label, Language, open_store, operator
from voxscreen.errors import VoxscreenError

app = typer.Typer()

_DAY = ["%Y-%m-%d"]


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty folder.")],
    clinic: Annotated[str | None, typer.Option(help="Default: every clinic.")] = None,
    language: Language = None,
    since: Annotated[datetime | None, typer.Option(formats=_DAY, help="Recorded on this day or later.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=_DAY, help="Recorded on this day or earlier.")] = None,
    label: Label = None,
    conflicts: Annotated[
        Literal["keep", "skip", "latest"],
        typer.Option(help="Where a patient's labels differ: keep every visit, none, or those like the latest."),
    ] = "keep",
    unlinked: Annotated[
        bool, typer.Option("--unlinked", help="Take each screening without a patient reference as a speaker.")
    ] = False,
) -> None:
    """Write the screenings that have research consent and a label as a corpus for `train`."""
    from voxscreen.store import export as corpus
    from voxscreen.store.exportable import Wanted
    from voxscreen.store.followup import label_rule

    rule = label_rule(label) if label else None
    first, last = (day.date() if day else None for day in (since, until))
    store = open_store()
    store.check_vault()
    summary = corpus.export(store, operator(), folder, Wanted(clinic, language, first, last, rule, conflicts, unlinked))
    for reason, count in Counter(summary.left_out.values()).most_common():
        typer.echo(f"Left out {count}: {reason}.")
    if not summary.screenings:
        raise VoxscreenError(
            "Nothing was exported. A screening needs research consent and a confirmed diagnosis, "
            'or a PHQ-9 score and --label "phq9>=10".'
        )
    if summary.linked:
        typer.echo(
            f"{summary.linked} speakers have the same reference as another, as a patient of two clinics would. The "
            "column `person` links them, so that training keeps them in one fold."
        )
    if rule:
        typer.echo(f'Train with --label "{rule}" too, so that the model card states it.')
    typer.echo(
        f"Wrote {folder / corpus.MANIFEST}. Speakers: {summary.speakers}. Screenings: {summary.screenings}.\n"
        "The recordings in it are not encrypted, and erasing a screening or withdrawing consent does not reach them."
    )
