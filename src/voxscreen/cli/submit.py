"""`voxscreen submit`: send recordings to a running service."""

import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxscreen.cli.common import Language, Mode, PatientLabel, Turns
from voxscreen.errors import BadInput

if TYPE_CHECKING:
    from rich.progress import Progress

    from voxscreen.client import Client

app = typer.Typer()

_NEEDS_INPUT = 3


@app.command()
def submit(
    files: Annotated[
        list[Path],
        typer.Argument(exists=True, dir_okay=False, help="One for each patient, or a spreadsheet."),
    ],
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
    language: Language = None,
    recorded_at: Annotated[str, typer.Option(help="A date, or a time with its zone, in ISO 8601.")] = "",
    sex: Annotated[str, typer.Option(help="female, male or other.")] = "",
    age: Annotated[str, typer.Option(help="In years, at the recording.")] = "",
    encounter: Annotated[str, typer.Option(help="Your id for the visit.")] = "",
    retries: Annotated[int, typer.Option(min=0, help="How often to repeat a call that may work later.")] = 6,
) -> None:
    """Upload recordings, and print each screening as a line of JSON.

    A spreadsheet (CSV or Excel) lists recordings with their labels, and can be sent again safely.
    Exits with 1 if one was refused or failed, and otherwise with 3 if one needs input.
    """
    import httpx
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    from voxscreen import archive
    from voxscreen.client import Client

    is_sheet = any(file.name.lower().endswith(archive.SUFFIXES) for file in files)
    if is_sheet and (files[1:] or join or turns or any((patient_ref, recorded_at, sex, age, encounter))):
        raise BadInput("Send a spreadsheet by itself. What differs between patients goes in its columns.")
    recordings = [files] if join else [[file] for file in files]
    if len(recordings) > 1 and (patient_ref or turns or sex or age or encounter):
        raise BadInput(
            "Each file is another patient, so they cannot share a reference, turns or details. Did you mean --join?"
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
        "language": language or "",
        "recorded_at": recorded_at,
        "sex": sex,
        "age": age,
        "encounter": encounter,
    }
    fields = {name: value for name, value in fields.items() if value}
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    client, statuses = Client(http, retries, console.print), set[str]()
    with http:
        if is_sheet:
            statuses = _send_sheet(client, files[0], fields, wait)
        for paths in [] if is_sheet else recordings:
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


def _send_sheet(client: "Client", path: Path, defaults: dict[str, str], wait: bool) -> set[str]:
    """A row that is refused does not stop the others."""
    from voxscreen import archive
    from voxscreen.client import Refused

    sheet, sent, statuses = archive.read_sheet(path, defaults), [], set()
    if sheet.unused:
        typer.echo(f"Columns that are not used: {', '.join(sheet.unused)}.", err=True)
    for entry in sheet.entries:
        try:
            answer = archive.send(client, entry)
        except Refused as refusal:
            if refusal.status not in (409, 413, 422):
                raise
            typer.echo(f"Line {entry.line}: {refusal}", err=True)
            statuses |= set() if refusal.status == 409 else {"failed"}
            continue
        if answer.differing:
            kept = ", ".join(answer.differing)
            typer.echo(f"Line {entry.line}: it was sent before, and keeps its own {kept}. See its page.", err=True)
        if answer.conflict:
            typer.echo(f"Line {entry.line}: {answer.conflict}", err=True)
            statuses.add("failed")
        sent.append((entry, answer.screening))
    counts = Counter[str]()
    for entry, screening in sent:
        settled = client.wait(screening, lambda _: None) if wait else screening
        typer.echo(json.dumps({"file": str(entry.audio[0]), "line": entry.line, **settled}))
        counts[settled["status"]] += 1
    if counts:
        typer.echo(f"Screenings: {', '.join(f'{count} {status}' for status, count in counts.items())}.", err=True)
    if not any(entry.fields.get("consent") for entry in sheet.entries):
        typer.echo("No row has `consent`, so these recordings cannot be exported for training.", err=True)
    return statuses | set(counts)
