"""`voxscreen migrate`, `doctor`, `rotate-master-key` and `audit`."""

import json
from typing import Annotated

import typer

from voxscreen.cli.common import open_store, operator
from voxscreen.errors import VoxscreenError

app = typer.Typer()


@app.command()
def migrate() -> None:
    """Bring the database up to date and, the first time, make the master key.

    Other commands that use the database do this too, except `doctor` and `worker --check`.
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
    limit: Annotated[int, typer.Option(min=1)] = 1000,
) -> None:
    """Print the audit trail as lines of JSON, newest first."""
    from voxscreen.store import accounts
    from voxscreen.store.audit import trail

    with open_store().read() as tx:
        entries = trail(tx, None if clinic is None else accounts.find_clinic(tx, clinic).id, limit=limit)
    for entry in entries:
        fields = {"created_at": entry.created_at.isoformat(), "actor": entry.actor, "action": entry.action}
        typer.echo(json.dumps(fields | {"subject": entry.subject}, default=str))
