"""`voxscreen models`: which bundle the service scores with."""

from pathlib import Path
from typing import Annotated

import typer

from voxscreen.cli.common import open_store, operator, print_table

app = typer.Typer(help="Add, list, activate and prepare bundles.", no_args_is_help=True)

Force = Annotated[bool, typer.Option("--force", help="Activate it even if it does not beat chance.")]


@app.command()
def add(
    folder: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A bundle's folder. It is not needed afterwards.")],
    and_activate: Annotated[bool, typer.Option("--activate", help="Also make it the one that scores.")] = False,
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
    bundles.add(store, bundle)
    typer.echo(f"Added {bundle.id}")
    if and_activate:
        activate(bundle.id, force)


@app.command()
def activate(bundle_id: Annotated[str, typer.Argument(metavar="ID")], force: Force = False) -> None:
    """Score with this bundle from the next screening on. No restart is needed."""
    from voxscreen.store import bundles

    with open_store().write() as tx:
        bundles.activate(tx, operator(), bundle_id, force=force)
    typer.echo(f"Activated {bundle_id}")


@app.command("list")
def list_bundles() -> None:
    """Show the bundles that have been added."""
    from voxscreen.store import bundles

    with open_store().read() as tx:
        active = bundles.active(tx)
        rows = [
            (
                row.name,
                row is active and "active",
                (described := bundles.description_of(row)).spec.language,
                "{:.2f} to {:.2f}".format(*described.evaluation.intervals["auc"]),
                described.format,
                row.created_at,
                "demo" if described.demo else described.forced and "does not beat chance",
            )
            for row in bundles.added(tx)
        ]
    print_table(("ID", "STATE", "LANGUAGE", "AUC (95%)", "FORMAT", "ADDED (UTC)", "NOTE"), rows)
    if active is None:
        typer.echo("None is active, so the demo bundle serves.")


@app.command()
def pull(
    bundle: Annotated[str | None, typer.Argument(help="An id or a folder. Default: the one that serves.")] = None,
) -> None:
    """Download and convert what a bundle needs, so that this machine can score without the internet."""
    from voxscreen import demo
    from voxscreen.settings import Settings
    from voxscreen.store import bundles
    from voxscreen.store.blobs import open_blobs
    from voxscreen.worker.job import load
    from voxscreen.worker.messages import BundleSource

    if bundle and Path(bundle).exists():
        source = BundleSource(Path(bundle))
    else:
        with open_store().read() as tx:
            source = (
                BundleSource.stored(tx, bundles.find(tx, bundle)) if bundle else BundleSource.serving(tx, demo.BUNDLE)
            )
    settings = Settings()
    loaded = load(source, open_blobs(settings), settings).bundle
    typer.echo(f"This machine has all that the bundle {loaded.id} needs.")
