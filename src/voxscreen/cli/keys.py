"""`voxscreen keys`: the API keys of clinics."""

from typing import Annotated

import typer

from voxscreen.cli.common import RoleOption, clinic_named, open_store, operator, print_table

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    clinic: Annotated[str, typer.Option(help="The clinic's name. It is made if it is new.")],
    role: RoleOption = "clinician",
    label: Annotated[str, typer.Option(help="Who or what holds the key.")] = "",
) -> None:
    """Print a new key. It cannot be shown again."""
    from voxscreen.store import accounts

    with open_store().write() as tx:
        key = accounts.create_key(tx, operator(), clinic_named(tx, clinic), role=role, label=label)
    typer.echo(key)


@app.command("list")
def list_keys() -> None:
    """Show each key's first characters, by which it is revoked and audited."""
    from voxscreen.store import accounts

    with open_store().read() as tx:
        keys = accounts.list_keys(tx)
    print_table(
        ("KEY", "CLINIC", "ROLE", "LABEL", "CREATED (UTC)", "REVOKED (UTC)"),
        ((key.handle, clinic, key.role, key.label, key.created_at, key.revoked_at) for key, clinic in keys),
    )


@app.command()
def revoke(key: Annotated[str, typer.Argument(help="The key, or its first characters as `list` shows them.")]) -> None:
    """Stop a key from working, at once."""
    from voxscreen.store import accounts

    open_store().remove(lambda tx: accounts.revoke_key(tx, operator(), key))
    typer.echo("Revoked.")
