"""`voxscreen backup` and `restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.cli.common import open_store, operator
from voxscreen.errors import VoxscreenError

if TYPE_CHECKING:
    from voxscreen.store.backup.replay import Replayed

app = typer.Typer()

_NOT_LOSSES = ("listed", "read", "played", "exported", "patient_exported", "signed_in", "password_refused", "backed_up")


@app.command()
def backup(folder: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty folder.")]) -> None:
    """Copy the database and the vault while the service runs, and check that all of the copy decrypts."""
    from voxscreen.store.backup.taking import back_up

    store = open_store(migrate=False)
    manifest = back_up(store, operator(), folder)
    keys = ", ".join(str(store.keyring.path(key_id)) for key_id in manifest.master_keys)
    typer.echo(f"Wrote and verified {folder}. Screenings: {manifest.screenings}. Files: {manifest.files}.")
    typer.echo(f"It cannot be read without {keys}. Keep that apart from it.")
    if manifest.damaged:
        raise VoxscreenError(
            f"The backup can be restored, but these were damaged already: {', '.join(manifest.damaged)}. "
            "Keep the earlier backups, and run `voxscreen doctor`."
        )


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="What `backup` wrote.")],
    trail: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PLACE",
            help="A newer audit trail: a database's URL, a data folder, a later backup, or what `audit --all` printed. "
            "That of the backup's source counts too, if it can be read.",
        ),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only verify the backup.")] = False,
    allow_damage: Annotated[
        bool, typer.Option("--allow-damage", help="Restore what is left of a damaged one.")
    ] = False,
) -> None:
    """Restore a backup into an empty database, and repeat the erasures and revocations since."""
    from voxscreen.settings import Settings
    from voxscreen.store.backup import restoring
    from voxscreen.store.backup.manifest import Manifest
    from voxscreen.store.backup.newer_trail import newer_trails

    settings, manifest = Settings(), Manifest.read(folder)
    taken = f"the backup of {manifest.taken_at:%Y-%m-%d %H:%M} UTC"
    if check:
        restoring.verify(folder, manifest, settings)
        return typer.echo(f"Verified {taken}. Screenings: {manifest.screenings}. Files: {manifest.files}.")
    trails = newer_trails(manifest, trail or [], settings)
    newer = [entry for each in trails for entry in each.recent]
    replayed, damaged = restoring.restore(folder, manifest, settings, operator(), newer, allow_damage=allow_damage)
    typer.echo(f"Restored and verified {taken}.")
    if damaged:
        typer.echo(f"These are damaged: {', '.join(damaged)}.")
    if not trails:
        return typer.echo(
            "No newer audit trail was found, so whatever was erased or revoked since is back. If you have one, restore "
            "again with --trail. Otherwise repeat those by hand before you start the service."
        )
    for each in trails:
        typer.echo(f"Read the audit trail in {each.name}, which ends at {each.end:%Y-%m-%d %H:%M:%S} UTC.")
    typer.echo("Whatever was erased or revoked after that is back, and must be repeated by hand.")
    return _report(replayed)


def _report(replayed: "Replayed") -> None:
    lost = {action: count for action, count in replayed.others.items() if action not in _NOT_LOSSES}
    for title, counts in (("Repeated from the newer audit trail", replayed.repeated), ("Done since, and lost", lost)):
        typer.echo(f"{title}: {', '.join(f'{count} {action}' for action, count in counts.items()) or 'nothing'}.")
    if replayed.locked_out:
        typer.echo(
            f"The password or role of these users has changed since, so they are kept out until you run `users reset` "
            f"or `users add`: {', '.join(sorted(replayed.locked_out))}."
        )
    if "master_key_rotated" in lost:
        typer.echo("The earlier master key is in use again. Run `voxscreen rotate-master-key`.")
