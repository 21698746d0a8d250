"""`voxscreen models`: the bundles that an installation holds."""

from pathlib import Path
from typing import Annotated

import typer

from voxscreen.cli.common import BundleId, Force, open_store, operator, print_table
from voxscreen.cli.rollout import activate

app = typer.Typer(help="Add bundles, try them out, and put them in service.", no_args_is_help=True)


@app.command()
def add(
    folder: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A bundle's folder. It is not needed afterwards.")],
    and_activate: Annotated[bool, typer.Option("--activate", help="Also make it the one that scores.")] = False,
    name: Annotated[str | None, typer.Option(help="A name that can stand for its id.")] = None,
    force: Force = False,
) -> None:
    """Verify a bundle, check that this machine reproduces its answers, and copy it into the vault."""
    from voxscreen.bundle import read_bundle
    from voxscreen.models.screener import Screener
    from voxscreen.store import bundles

    bundle = read_bundle(folder)
    store = open_store()
    store.check_vault()
    Screener(bundle, store.settings).warm_up()
    bundles.add(store, bundle, name)
    typer.echo(f"Added {bundle.id}")
    if and_activate:
        activate(bundle.id, force=force)


@app.command()
def rename(bundle_id: BundleId, name: str) -> None:
    """Give a bundle a name that can stand for its id."""
    from voxscreen.store import bundles

    with open_store().write() as tx:
        bundles.rename(tx, row := bundles.find(tx, bundle_id), name)
    typer.echo(f"Named {row.title}")


@app.command()
def remove(bundle_id: BundleId) -> None:
    """Delete a bundle that is not at work, and its shadow scores. The results that it gave stay."""
    import shutil

    from voxscreen.store import bundles, files, rollout

    store = open_store()
    store.check_vault()
    with store.write() as tx:
        rollout.remove(tx, operator(), row := bundles.find(tx, bundle_id))
    files.purge(store)
    shutil.rmtree(store.settings.data_dir / "unpacked" / row.file_name, ignore_errors=True)
    typer.echo(f"Removed {row.title}")


@app.command("list")
def list_bundles() -> None:
    """Show the bundles that have been added, and where each is at work."""
    from voxscreen.store import accounts, bundles
    from voxscreen.store.rollout import Rollout

    with open_store().read() as tx:
        rollout, places = Rollout(tx), {each.id: f" in {each.name}" for each in accounts.list_clinics(tx)}
        posts = [
            (role, post) for role, own in (("active", rollout.active), ("shadow", rollout.shadows)) for post in own
        ]
        rows = []
        for row in bundles.added(tx):
            described, own = bundles.description_of(row), [(role, post) for role, post in posts if post.bundle is row]
            state = ", ".join(role + (places[post.clinic_id] if post.clinic_id else "") for role, post in own)
            failed = any(post.forced for _, post in own) or any(each.shown_useless for each in bundles.outside_of(row))
            note = "demo" if described.demo else (described.forced or failed) and "does not beat chance"
            auc = "{:.2f} to {:.2f}".format(*described.evaluation.intervals["auc"])
            rows.append((row.name, state, row.language, auc, described.format, row.created_at, row.alias, note))
    print_table(("ID", "STATE", "LANGUAGE", "AUC (95%)", "FORMAT", "ADDED (UTC)", "NAME", "NOTE"), rows)
    if not rollout.active:
        typer.echo("None is active. Clinics with a language collect, and the demo bundle serves any others.")


@app.command()
def pull(
    bundle: Annotated[str | None, typer.Argument(help="An id, a name or a folder. Default: all at work.")] = None,
) -> None:
    """Download and convert what a bundle needs, so that this machine can score without the internet."""
    from voxscreen import demo
    from voxscreen.models.screener import Screener
    from voxscreen.settings import Settings
    from voxscreen.store import bundles
    from voxscreen.store.blobs import open_blobs
    from voxscreen.store.jobs import BundleSource, at_work
    from voxscreen.worker.job import load

    if bundle and Path(bundle).exists():
        sources = [BundleSource.folder(Path(bundle))]
    else:
        with open_store().read() as tx:
            sources = [BundleSource.stored(tx, bundles.find(tx, bundle))] if bundle else at_work(tx, demo.BUNDLE)
    settings = Settings()
    for source in sources:
        loaded = load(source, open_blobs(settings), settings)
        what = f"the bundle {loaded.bundle.id}" if isinstance(loaded, Screener) else "collecting"
        typer.echo(f"This machine has all that {what} needs.")
