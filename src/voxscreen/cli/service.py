"""`voxscreen serve`, `worker` and `demo`."""

from typing import Annotated

import typer

from voxscreen.cli.common import open_store, operator

app = typer.Typer()

Port = Annotated[int, typer.Option(min=0, max=65535)]


@app.command()
def demo(port: Port = 8000) -> None:
    """Try the service with the demo model. Its data is kept apart, and deleted when it stops."""
    from pathlib import Path
    from shlex import quote
    from tempfile import TemporaryDirectory

    from voxscreen.demo import SAMPLE
    from voxscreen.service import listen, run_api
    from voxscreen.settings import Settings
    from voxscreen.store import accounts, users
    from voxscreen.store.store import Store

    with listen("127.0.0.1", port) as listener, TemporaryDirectory(prefix="voxscreen-demo-") as folder:
        own = {"data_dir": Path(folder, "data"), "key_dir": Path(folder, "keys"), "log_level": "WARNING"}
        unset = ("database_url", "broker_url", "s3_bucket", "oidc_issuer", "public_url")
        store = Store(Settings().model_copy(update=own | {"local_accounts": True} | dict.fromkeys(unset)))
        password = users.new_password()
        with store.write() as tx:
            clinic = accounts.ensure_clinic(tx, "demo")
            key = accounts.create_key(tx, operator(), clinic, role="admin")
            users.create(tx, operator(), clinic, "demo", password, role="admin")
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        # curl ends a path at a comma or semicolon unless it is in double quotes.
        sample = f'audio=@"{SAMPLE}"' if {",", ";"} & set(str(SAMPLE)) else f"audio=@{SAMPLE}"
        typer.echo(
            "The demo model learned from synthetic speech: its results say nothing about anybody's health.\n\n"
            f"Address:  {address}\nName:     demo\nPassword: {password}\nKey:      {key}\n\n"
            "Sign in at that address and screen the sample there, or run this in another terminal.\n"
            "The first result waits for the models to download and load.\n\n"
            f"curl -H 'Authorization: Bearer {key}' -F {quote(sample)} '{address}/v1/screenings?wait=300'\n\n"
            "Ctrl-C stops the demo and deletes its data."
        )
        run_api(store, listener)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 opens it to others.")] = "127.0.0.1", port: Port = 8000
) -> None:
    """Run the service. Without VOXSCREEN_BROKER_URL it also does the scoring."""
    from voxscreen.service import listen, run_api

    store = open_store()
    with listen(host, port) as listener:
        run_api(store, listener)


@app.command()
def worker(
    check: Annotated[bool, typer.Option("--check", help="Only say whether one is ready on this host.")] = False,
) -> None:
    """Run a Celery worker."""
    if check:
        import socket

        from voxscreen.errors import VoxscreenError
        from voxscreen.settings import Settings
        from voxscreen.store.monitoring import living_workers
        from voxscreen.store.store import Store

        with Store(Settings(), migrate=False).read() as tx:
            if not any(worker.bundle and worker.host == socket.gethostname() for worker in living_workers(tx)):
                raise VoxscreenError("No worker on this host has its models loaded.")
    else:
        from voxscreen.service import run_worker

        run_worker(open_store())
