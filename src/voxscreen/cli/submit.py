"""`voxscreen submit`: send recordings to a running service."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxscreen.cli.common import Mode, PatientLabel, Turns
from voxscreen.errors import BadInput

if TYPE_CHECKING:
    from rich.progress import Progress

    from voxscreen.client import Client

app = typer.Typer()

_NEEDS_INPUT = 3


@app.command()
def submit(
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="One recording for each patient.")],
    key: Annotated[
        str, typer.Option(envvar="VOXSCREEN_API_KEY", help="Others can see an option: prefer the variable.")
    ],
    url: Annotated[str, typer.Option(envvar="VOXSCREEN_URL", help="The service.")] = "http://127.0.0.1:8000",
    wait: Annotated[bool, typer.Option("--wait", help="Wait for each result.")] = False,
    join: Annotated[bool, typer.Option("--join", help="The files are parts of one recording, in order.")] = False,
    patient_ref: Annotated[str, typer.Option(help="Your reference for the patient.")] = "",
    patient_speech: Mode = "auto",
    turns: Turns = None,
    patient_label: PatientLabel = "",
    clinician: Annotated[str, typer.Option(help="The enrolled voice of whoever held the interview.")] = "",
    retries: Annotated[int, typer.Option(min=0, help="How often to repeat a call that may work later.")] = 6,
) -> None:
    """Upload recordings, and print each screening as a line of JSON.

    Exits with 1 if one was refused or failed, and otherwise with 3 if one needs input.
    """
    import httpx
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    from voxscreen.client import Client

    recordings = [files] if join else [[file] for file in files]
    if len(recordings) > 1 and (patient_ref or turns):
        raise BadInput(
            "Each file is another patient, so they cannot share a reference or turns. Or did you mean --join?"
        )
    if not (key.isascii() and key.strip().isprintable()):
        raise BadInput("The key is not one that `voxscreen keys create` printed.")
    try:
        http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}".strip()}, timeout=120)
    except httpx.InvalidURL:
        http = None
    if http is None or http.base_url.scheme not in ("http", "https"):
        raise BadInput("The address must look like https://voxscreen.example.org.")
    fields = {
        "patient_ref": patient_ref,
        "patient_speech": patient_speech,
        "patient_label": patient_label,
        "clinician": clinician,
    }
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    client, statuses = Client(http, retries, console.print), set()
    with http:
        for paths in recordings:
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
                screening = _screen(client, progress, paths, turns, fields, wait)
            typer.echo(json.dumps({"file": str(paths[0]), **screening}))
            statuses.add(screening["status"])
    raise typer.Exit(1 if "failed" in statuses else _NEEDS_INPUT if "needs_input" in statuses else 0)


def _screen(
    client: "Client", progress: "Progress", paths: list[Path], turns: Path | None, fields: dict[str, str], wait: bool
) -> dict[str, Any]:
    with ExitStack() as stack:
        named = [("audio", path) for path in paths] + ([("turns", turns)] if turns else [])
        files = [
            (field, stack.enter_context(progress.open(path, "rb", description=path.name))) for field, path in named
        ]
        screening = client.upload(files, fields)
    if not wait:
        return screening
    progress.console.print(f"Accepted as {screening['id']}")
    task = progress.add_task("", total=1)

    def show(now: dict[str, Any]) -> None:
        progress.update(
            task, description=now["progress"]["stage"] or now["status"], completed=now["progress"]["fraction"]
        )

    return client.wait(screening, show)
