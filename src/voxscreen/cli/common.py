"""What several commands share."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.choices import PatientSpeech

if TYPE_CHECKING:
    from voxscreen.store.audit import Actor
    from voxscreen.store.database import Transaction
    from voxscreen.store.store import Store
    from voxscreen.store.tables import Clinic

Mode = Annotated[PatientSpeech, typer.Option(case_sensitive=False, help="Where the patient speaks.")]
Turns = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Who speaks when: CSV or RTTM.")]


def open_store() -> "Store":
    from voxscreen.settings import Settings
    from voxscreen.store.store import Store

    return Store(Settings())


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


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, never cut to the terminal's width, since ids are copied from them."""
    lines = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    return f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else str(value or "")
