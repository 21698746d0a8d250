"""`voxscreen export`: from confirmed screenings back to a corpus."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxscreen.cli.common import open_store, operator
from voxscreen.errors import VoxscreenError

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty folder.")],
    clinic: Annotated[str | None, typer.Option(help="Default: every clinic.")] = None,
    conflicts: Annotated[
        Literal["skip", "latest"],
        typer.Option(help="Where a patient's diagnoses differ: leave the patient out, or keep the latest diagnosis."),
    ] = "skip",
    unlinked: Annotated[
        bool, typer.Option("--unlinked", help="Take each screening without a patient reference as a speaker.")
    ] = False,
) -> None:
    """Write the screenings that have research consent and a confirmed diagnosis as a corpus for `train`."""
    from voxscreen.store import export as corpus

    store = open_store()
    store.check_vault()
    summary = corpus.export(store, operator(), folder, clinic=clinic, conflicts=conflicts, unlinked=unlinked)
    for reason, count in Counter(summary.left_out.values()).most_common():
        typer.echo(f"Left out {count}: {reason}.")
    if not summary.screenings:
        raise VoxscreenError("Nothing was exported. A screening needs research consent and a confirmed diagnosis.")
    typer.echo(
        f"Wrote {folder / corpus.MANIFEST}. Speakers: {summary.speakers}. Screenings: {summary.screenings}.\n"
        "The recordings in it are not encrypted, and erasing a screening or withdrawing consent does not reach them."
    )
