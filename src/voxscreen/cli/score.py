"""`voxscreen score`: results without a server."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxscreen.cli.common import ClinicianVoice, Mode, PatientLabel, Turns

if TYPE_CHECKING:
    from voxscreen.result import Result, Voice

app = typer.Typer()


@app.command()
def score(
    audio: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="One recording for each patient.")],
    model: Annotated[Path, typer.Option(help="A bundle's folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each recording.")] = False,
    patient_speech: Mode = "auto",
    turns: Turns = None,
    patient_label: PatientLabel = "",
    clinician_voice: ClinicianVoice = None,
) -> None:
    """Screen recordings on this machine, without a server."""
    from voxscreen.errors import BadInput
    from voxscreen.interface import load

    if turns and len(audio) > 1:
        raise BadInput(
            "A turns file describes one recording, and each AUDIO is another patient. Score them one by one."
        )
    loaded = load(model)
    for path in audio:
        result = loaded.screen(
            path,
            patient_speech=patient_speech,
            turns=turns,
            patient_label=patient_label,
            clinician_voice=clinician_voice,
        )
        line = json.dumps({"file": str(path), **result.model_dump()}) if as_json else _summary(path, result)
        typer.echo(line)


def _summary(path: Path, result: "Result") -> str:
    lines = [f"{typer.format_filename(path)}: {result.outcome}"]
    if result.probability is not None:
        lines[0] += f" (probability {result.probability:.2f}, from {result.speech_seconds:.0f} s of speech)"
    if result.outcome == "demo_only":
        lines.append("  The demo model learned from synthetic speech. This says nothing about anybody's health.")
    lines += [_describe(voice) for voice in result.voices]
    lines += [f"  {reason.code}: {reason.message}" for reason in result.reasons]
    if result.voices and not result.segments:
        lines.append("  To say whose speech to score, use --turns, --clinician-voice or --patient-speech.")
    lines += [f"  warning, {warning.code}: {warning.message}" for warning in result.warnings]
    return "\n".join(lines)


def _describe(voice: "Voice") -> str:
    fate = {None: f' "{voice.words}"' if voice.words else "", "patient": " the patient"}.get(voice.role, " left out")
    whose = " (the clinician)" if voice.role == "clinician" else ""
    return f"  voice {voice.id}, {voice.speech_seconds:.0f} s of speech:{fate}{whose}".rstrip(":")
