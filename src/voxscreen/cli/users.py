"""`voxscreen users`: the people who sign in to the pages."""

from typing import Annotated

import typer

from voxscreen.choices import Role
from voxscreen.cli.common import clinic_named, open_store, operator, print_table

app = typer.Typer(help="Create, list and disable the accounts that sign in to the pages.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="One word or an e-mail address, in any letter case.")]


@app.command()
def create(
    name: Name,
    clinic: Annotated[str, typer.Option(help="The clinic's name. It is made if it is new.")],
    role: Annotated[
        Role,
        typer.Option(
            help="A reader only reads; a clinician also uploads and reviews; an admin also sets up the clinic."
        ),
    ] = "clinician",
) -> None:
    """Print a new user's password. It cannot be shown again, and they can change it."""
    from voxscreen.store import users

    password = users.new_password()
    with open_store().write() as tx:
        users.create(tx, operator(), clinic_named(tx, clinic), name, password, role=role)
    typer.echo(password)


@app.command("list")
def list_users() -> None:
    """Show every account."""
    from voxscreen.store import users

    with open_store().read() as tx:
        found = users.everyone(tx)
    print_table(
        ("NAME", "CLINIC", "ROLE", "CREATED (UTC)", "STATE"),
        ((row.name, clinic, row.role, row.created_at, not row.password_hash and "disabled") for row, clinic in found),
    )


@app.command()
def reset(name: Name) -> None:
    """Print a new password, end the user's sessions, and let them in again if they were throttled or disabled."""
    from voxscreen.store import users

    password = users.new_password()
    with open_store().write() as tx:
        users.set_password(tx, operator(), name, password)
    typer.echo(password)


@app.command()
def disable(name: Name) -> None:
    """Sign a user out and keep them out, at once."""
    from voxscreen.store import users

    with open_store().write() as tx:
        users.set_password(tx, operator(), name, None)
    typer.echo("Disabled.")
