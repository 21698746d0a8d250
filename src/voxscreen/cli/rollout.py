"""`voxscreen models activate`, `deactivate`, `rollback` and `shadow`: where each bundle is at work."""

import typer

from voxscreen.cli.clinics import print_clinics
from voxscreen.cli.common import BundleId, Force, Language, OneClinic, clinic_id_of, open_store, operator

app = typer.Typer()


@app.command()
def activate(bundle_id: BundleId, clinic: OneClinic = None, force: Force = False) -> None:
    """Answer with this bundle for its language, from the next screening on. No restart is needed."""
    from voxscreen.store import bundles, rollout
    from voxscreen.store.errors import Conflict
    from voxscreen.store.validation import objections

    store = open_store()
    clinic_id = clinic_id_of(store, clinic)
    if (found := objections(store, bundle_id, clinic_id)) and not force:
        raise Conflict(
            f"The bundle {bundle_id} was not activated: {'; '.join(found)}. "
            "With --force it is activated anyway, and each of its results carries a warning."
        )
    with store.write() as tx:
        rollout.activate(tx, operator(), row := bundles.find(tx, bundle_id), clinic_id, forced=bool(found))
    typer.echo(f"Activated {row.name}")
    typer.echo(f"It answers only uploads in {row.language}.")
    print_clinics(store)


@app.command()
def deactivate(bundle_id: BundleId, clinic: OneClinic = None) -> None:
    """Take a bundle out of service and out of the shadow. No earlier bundle takes its place."""
    from voxscreen.store import bundles, rollout

    store = open_store()
    clinic_id = clinic_id_of(store, clinic)
    with store.write() as tx:
        rollout.deactivate(tx, operator(), row := bundles.find(tx, bundle_id), clinic_id)
    typer.echo(f"Deactivated {row.name}")
    print_clinics(store)


@app.command()
def rollback(clinic: OneClinic = None, language: Language = None) -> None:
    """Undo the latest activation or deactivation, so that the bundle before it answers again."""
    from voxscreen.store import bundles, rollout
    from voxscreen.store.validation import objections

    store = open_store()
    clinic_id = clinic_id_of(store, clinic)
    with store.write() as tx:
        undone = rollout.roll_back(tx, operator(), clinic_id, language)
        restored = rollout.Rollout(tx).answering(undone.clinic_id, undone.language)
    if restored and not restored.forced and (found := objections(store, restored.bundle.name, undone.clinic_id)):
        with store.write() as tx:
            bundles.mark_forced(tx, restored.bundle)
        typer.echo(
            f"Warning: {restored.bundle.title} answers again, with a warning on each result: {'; '.join(found)}."
        )
    typer.echo(
        f"Undid the latest {'activation' if undone.bundle_id else 'deactivation'}. For {undone.language} in "
        f"{'the clinic that it concerned' if undone.clinic_id else 'clinics without a bundle of their own'}, "
        f"{restored.bundle.title if restored else 'no bundle'} now answers."
    )
    print_clinics(store)


@app.command()
def shadow(bundle_id: BundleId, clinic: OneClinic = None) -> None:
    """Have a bundle score the stored recordings in its language, and each new one, unseen by clinicians."""
    from voxscreen.store import bundles, rollout, shadows

    store = open_store()
    clinic_id = clinic_id_of(store, clinic)
    with store.write() as tx:
        rollout.add_shadow(tx, operator(), row := bundles.find(tx, bundle_id), clinic_id)
        count = shadows.enqueue_stored(tx, row, clinic_id)
    typer.echo(
        f"{row.name} is a shadow. Stored recordings that it will score when a worker is idle: {count}.\n"
        f"`voxscreen models validate {bundle_id}` shows its record."
    )
