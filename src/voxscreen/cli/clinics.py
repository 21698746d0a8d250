"""`voxscreen clinics`: the clinics, and what each has set."""

from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.cli.common import Language, clinic_named, open_store, operator, print_table

if TYPE_CHECKING:
    from voxscreen.store.store import Store

app = typer.Typer(help="List, set up, rename and remove clinics.", no_args_is_help=True)


@app.command("set")
def set_up(
    name: Annotated[str, typer.Argument(help="The clinic's name. It is made if it is new.")],
    language: Language = None,
    no_language: Annotated[
        bool, typer.Option("--no-language", help="Use the bundle activated last, or the demo.")
    ] = False,
    patient_system: Annotated[str | None, typer.Option(help="In FHIR, the system of its patient references.")] = None,
    encounter_system: Annotated[str | None, typer.Option(help="And of its encounters. Empty: the default.")] = None,
) -> None:
    """Set a clinic's language or FHIR systems. Where no bundle is active for the language, uploads are collected."""
    from dataclasses import replace

    from voxscreen.store import accounts

    given = {"patient_system": patient_system, "encounter_system": encounter_system}
    systems = {key: system or None for key, system in given.items() if system is not None}
    if (language and no_language) or not (language or no_language or systems):
        raise typer.BadParameter("Give either --language or --no-language, or a system.")
    store = open_store()
    with store.write() as tx:
        actor = replace(operator(), clinic_id=clinic_named(tx, name).id)
        if language or no_language:
            accounts.set_language(tx, actor, language)
        if systems:
            accounts.set_systems(tx, actor, **systems)
    print_clinics(store)


@app.command()
def rename(name: str, new_name: str) -> None:
    """Give a clinic another name. Its id, keys, users and screenings stay."""
    from voxscreen.store import accounts

    store = open_store()
    with store.write() as tx:
        accounts.rename_clinic(tx, operator(), accounts.find_clinic(tx, name), new_name)
    print_clinics(store)
    typer.echo("If single sign-on's claims or VOXSCREEN_OIDC_ROLE_MAP give the earlier name, change it there too.")


@app.command()
def remove(name: str) -> None:
    """Remove a clinic that has no screenings, uploads or voices. Its keys and its users' roles in it end."""
    from voxscreen.store import accounts

    with open_store().write() as tx:
        accounts.remove_clinic(tx, operator(), accounts.find_clinic(tx, name))
    typer.echo("Removed.")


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
