"""`voxscreen patients`: one person's data, in every clinic."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.cli.common import OneClinic, open_store, operator
from voxscreen.errors import VoxscreenError

if TYPE_CHECKING:
    from voxscreen.patients import Holding
    from voxscreen.store.store import Store

app = typer.Typer(help="Export or erase all that is stored about a patient.", no_args_is_help=True)

Reference = Annotated[str, typer.Argument(metavar="REF", help="The patient reference, exactly.")]


@app.command()
def export(
    reference: Reference,
    out: Annotated[Path, typer.Option(file_okay=False, help="A new or empty folder.")],
    clinic: OneClinic = None,
) -> None:
    """Write the patient's recordings, results and follow-up, and who saw them."""
    from voxscreen import patients

    store = open_store(migrate=False)
    damaged = patients.export(store, reference, _found(store, reference, clinic), out)
    typer.echo(f"Wrote {out}. It is not encrypted.")
    if damaged:
        raise VoxscreenError(f"These are damaged, and missing from it: {', '.join(damaged)}.")


@app.command()
def erase(
    reference: Reference,
    clinic: OneClinic = None,
    yes: Annotated[bool, typer.Option("--yes", help="At a terminal, do not ask first.")] = False,
) -> None:
    """Erase the patient's recordings, results and follow-up for good."""
    from voxscreen import patients

    store = open_store(migrate=False)
    found = _found(store, reference, clinic)
    if sys.stdin.isatty() and not yes:
        typer.confirm("Erase them for good?", abort=True)
    typer.echo(
        f"Screenings erased: {patients.erase(store, reference, found)}. Earlier exports and backups keep theirs."
    )


def _found(store: "Store", reference: str, clinic: str | None) -> list["Holding"]:
    from voxscreen import patients

    store.check_vault()
    found = patients.holdings(store, operator(), reference, clinic)
    for each in found:
        for other in each.alike:
            typer.echo(f"{each.clinic} also has the reference {other!r}, which is not included.", err=True)
    if not (found := [each for each in found if each.screenings or each.uploads]):
        raise VoxscreenError("Nothing is stored under this reference.")
    for each in found:
        unfinished = f", unfinished uploads: {len(each.uploads)}" if each.uploads else ""
        typer.echo(f"{each.clinic}: screenings: {len(each.screenings)}{unfinished}.")
    if len(found) > 1:
        typer.echo("Check that these clinics mean the same person by it. If not, choose one with --clinic.", err=True)
    return found
