"""The `voxscreen` command. Its modules parse and print; each command imports what it needs when it runs."""

import sys
from typing import Annotated

import typer

from voxscreen.cli import (
    backups,
    bundles,
    clinics,
    corpus,
    export,
    keys,
    patients,
    rollout,
    score,
    service,
    submit,
    training,
    upkeep,
    users,
    validation,
)
from voxscreen.errors import VoxscreenError

app = typer.Typer(
    help="Screen clinical interviews for signs of depression. A screening aid, not a diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, transcripts included
)
for module in (service, score, submit, corpus, training, export, upkeep, backups):
    app.add_typer(module.app)
app.add_typer(keys.app, name="keys")
app.add_typer(users.app, name="users")
app.add_typer(patients.app, name="patients")
app.add_typer(clinics.app, name="clinics")
bundles.app.add_typer(rollout.app)
bundles.app.add_typer(validation.app)
app.add_typer(bundles.app, name="models")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"voxscreen {version('voxscreen')}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the release and exit.")]


@app.callback()
def _options(_: Version = False) -> None:
    pass


def main() -> None:
    """Run the command line, and print our own errors without a traceback."""
    try:
        app()
    except VoxscreenError as error:
        sys.exit(f"voxscreen: {error}")
