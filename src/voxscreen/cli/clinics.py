"""`voxscreen clinics`: each clinic's language."""

from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.cli.common import Language, clinic_named, open_store, operator, print_table

if TYPE_CHECKING:
    from voxscreen.store.store import Store

app = typer.Typer(help="List clinics, and set their language.", no_args_is_help=True)


@app.command("set")
def set_language(
    name: Annotated[str, typer.Argument(help="The clinic's name. It is made if it is new.")],
    language: Language = None,
    no_language: Annotated[
        bool, typer.Option("--no-language", help="Use the bundle activated last, or the demo.")
    ] = False,
) -> None:
    """Set the language of a clinic's uploads. Where no bundle is active for it, they are collected."""
    from dataclasses import replace

    from voxscreen.store import accounts

    if bool(language) == no_language:
        raise typer.BadParameter("Give either --language or --no-language.")
    store = open_store()
    with store.write() as tx:
        accounts.set_language(tx, replace(operator(), clinic_id=clinic_named(tx, name).id), language)
    print_clinics(store)


@app.command("list")
def list_clinics() -> None:
    """Show each clinic, and what answers its uploads. Metrics name a clinic by its id."""
    print_clinics(open_store())


def print_clinics(store: "Store") -> None:
    from voxscreen.store import accounts
    from voxscreen.store.rollout import Rollout

    with store.read() as tx:
        rollout, rows = Rollout(tx), []
        for clinic in accounts.list_clinics(tx):
            post = rollout.answering(clinic.id, clinic.language)
            model = post.bundle.title if post else "none: it collects" if clinic.language else "the demo"
            rows.append((clinic.name, clinic.language, model, clinic.id))
    if rows:
        print_table(("CLINIC", "LANGUAGE", "MODEL", "ID"), rows)
