"""What several commands share."""

import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.choices import PatientSpeech, Role

if TYPE_CHECKING:
    from uuid import UUID

    from rich.progress import Progress

    from voxscreen.store.audit import Actor
    from voxscreen.store.database import Transaction
    from voxscreen.store.store import Store
    from voxscreen.store.tables import Clinic

Mode = Annotated[PatientSpeech, typer.Option(case_sensitive=False, help="Where the patient speaks.")]
Turns = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="CSV, RTTM, WebVTT or TextGrid.")]
ClinicianVoice = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A recording of the clinician alone.")
]
Label = Annotated[
    str | None, typer.Option(metavar="RULE", help='Take the labels from a questionnaire, as in "phq9>=10".')
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
BundleId = Annotated[str, typer.Argument(metavar="ID", help="A bundle's id or name.")]
OneClinic = Annotated[str | None, typer.Option("--clinic", help="Only this clinic. Default: every clinic.")]
Force = Annotated[bool, typer.Option("--force", help="Activate it even if it does not beat chance.")]
RoleOption = Annotated[
    Role,
    typer.Option(
        help="A reader reads; a clinician also uploads, reviews and erases; an admin also sets up the clinic. "
        "An auditor reads only the audit trail."
    ),
]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A day in UTC, which is included.")]
PatientLabel = Annotated[str, typer.Option(help="The patient's name in the turns, if it is not `patient`.")]


def _language(text: str | None) -> str | None:
    from voxscreen.visit import language_code

    try:
        return language_code(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Language = Annotated[str | None, typer.Option(callback=_language, help="A code, such as en or it.")]


def open_store(*, migrate: bool = True) -> "Store":
    """Without `migrate`, a wrong folder is refused, and does not become an empty installation."""
    from voxscreen.settings import Settings
    from voxscreen.store.store import Store

    return Store(Settings(), migrate=migrate)


def operator() -> "Actor":
    """Whoever runs the command, as the audit trail names them."""
    from voxscreen.store.audit import Actor

    return Actor(f"cli:{os.environ.get('USER') or os.getuid()}")


def clinic_named(tx: "Transaction", name: str) -> "Clinic":
    """Say so when the clinic is new, since a typing error would make one too."""
    from sqlalchemy import event

    from voxscreen.store import accounts
    from voxscreen.store.errors import NotFound

    try:
        return accounts.find_clinic(tx, name)
    except NotFound:
        clinic = accounts.ensure_clinic(tx, name)
        event.listen(tx, "after_commit", lambda _: typer.echo(f"{clinic.name!r} is a new clinic.", err=True))
        return clinic


def clinic_id_of(store: "Store", name: str | None) -> "UUID | None":
    from voxscreen.store import accounts

    with store.read() as tx:
        return None if name is None else accounts.find_clinic(tx, name).id


def progress_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), refresh_per_second=2)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, never cut to the terminal's width, since ids are copied from them."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_cell, row))
    Console(width=sys.maxsize, markup=False, emoji=False, highlight=False).print(table)


def _cell(value: object) -> str:
    return f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else str(value or "")
