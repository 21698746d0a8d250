"""`voxscreen migrate`, `doctor`, `rotate-master-key` and `audit`."""

import json
from datetime import UTC, timedelta
from typing import Annotated

import typer

from voxscreen.cli.common import Day, clinic_id_of, open_store, operator
from voxscreen.errors import VoxscreenError

app = typer.Typer()


@app.command()
def migrate() -> None:
    """Bring the database up to date and, the first time, make the master key.

    Other commands that use the database do this too, except `doctor`, `worker --check`, `backup` and `patients`.
    """
    store = open_store()
    typer.echo(f"The database is up to date. Its master key is in {store.settings.key_dir}: back that up separately.")


@app.command()
def doctor() -> None:
    """Check the database, key, storage, broker, workers, GPU and models, and say what to do."""
    from voxscreen.doctor import examine
    from voxscreen.settings import Settings

    sound = True
    for finding in examine(Settings()):
        typer.echo(f"{finding.verdict:<5}{finding.part:<10}{finding.text}")
        sound &= finding.verdict != "FAIL"
    raise typer.Exit(0 if sound else 1)


@app.command()
def rotate_master_key() -> None:
    """Make a new master key and move everything under it, while the service runs."""
    from voxscreen.store.rotation import rotate

    store = open_store()
    rotation = rotate(store, operator())
    path = store.keyring.path(rotation.key_id)
    typer.echo(
        f"The master key is now {path}. Back it up, and copy it to every machine that has a key folder of its own."
    )
    if rotation.damaged:
        raise VoxscreenError(
            f"All was moved but these rows, which are damaged: {', '.join(rotation.damaged)}. "
            "Restore them from a backup or erase them, and run this again. Keep the earlier key until then."
        )
    typer.echo("Only earlier backups need the earlier key.")


@app.command()
def audit(
    clinic: Annotated[str | None, typer.Option(help="Default: the entries about the installation itself.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Of every clinic too, and without a limit.")] = False,
    patient: Annotated[str | None, typer.Option(help="About this reference's screenings, in every clinic.")] = None,
    actor: Annotated[str | None, typer.Option(help="By this user or key, in every clinic.")] = None,
    since: Day = None,
    until: Day = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Default: 1000.")] = None,
) -> None:
    """Print the audit trail as lines of JSON, newest first."""
    from sqlalchemy import select

    from voxscreen.store import trail
    from voxscreen.store.tables import Clinic

    store = open_store()
    is_wide = clinic is None and (everything or patient is not None or actor or since or until)
    first, last = (day and day.replace(tzinfo=UTC) for day in (since, until and until + timedelta(days=1)))
    wanted = trail.Wanted(None if is_wide else [clinic_id_of(store, clinic)], None, patient, actor, first, last)
    with store.snapshot() as tx:
        names = {row.id: row.name for row in tx.scalars(select(Clinic))}
        for number, entry in enumerate(trail.whole(tx, wanted)):
            if number == (limit or (None if everything else 1000)):
                typer.echo("There are older entries. Raise --limit, or use --all.", err=True)
                break
            typer.echo(
                json.dumps(entry.model_dump(mode="json") | {"clinic": entry.clinic_id and names[entry.clinic_id]})
            )
