"""`voxscreen users`: the people who sign in to the pages."""

from dataclasses import replace
from typing import Annotated

import typer

from voxscreen.choices import Role
from voxscreen.cli.common import RoleOption, clinic_named, open_store, operator, print_table

app = typer.Typer(help="Manage the accounts that sign in to the pages.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="One word or an e-mail address, in any letter case.")]
ExistingClinic = Annotated[str, typer.Option(help="The clinic's name.")]


@app.command()
def create(
    name: Name,
    clinic: Annotated[str, typer.Option(help="The clinic's name. It is made if it is new.")],
    role: RoleOption = "clinician",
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
    rows = [
        (row.name, clinic, role, row.created_at, "disabled" if row.disabled else row.subject and "single sign-on")
        for row, clinic, role in found
    ]
    print_table(("NAME", "CLINIC", "ROLE", "CREATED (UTC)", "STATE"), rows)


@app.command()
def add(name: Name, clinic: ExistingClinic, role: RoleOption = "clinician") -> None:
    """Give a user a role in another clinic, or another role in one of theirs."""
    _set_role(name, clinic, role)


@app.command()
def remove(name: Name, clinic: ExistingClinic) -> None:
    """Take a user out of one clinic, at once."""
    _set_role(name, clinic, None)


def _set_role(name: str, clinic: str, role: Role | None) -> None:
    from voxscreen.store import accounts, users
    from voxscreen.store.errors import Conflict

    with open_store().write() as tx:
        row, found = users.find(tx, name), accounts.find_clinic(tx, clinic)
        if row.subject:
            raise Conflict("The provider of single sign-on decides this user's roles. `users disable` keeps them out.")
        users.set_role(tx, replace(operator(), clinic_id=found.id), row, role)
    typer.echo(f"{row.name} is now {role or 'no member'} in {found.name}.")


@app.command()
def reset(name: Name) -> None:
    """Print a new password, end the user's sessions, and let them in again if they were throttled or disabled."""
    from voxscreen.store import users

    password = users.new_password()
    with open_store().write() as tx:
        users.set_password(tx, operator(), name, password)
        has_none = users.find(tx, name).subject
    typer.echo("Enabled. They use single sign-on, and have no password here." if has_none else password)


@app.command()
def disable(name: Name) -> None:
    """Sign a user out and keep them out, at once."""
    from voxscreen.store import users

    open_store().remove(lambda tx: users.set_password(tx, operator(), name, None))
    typer.echo("Disabled.")
