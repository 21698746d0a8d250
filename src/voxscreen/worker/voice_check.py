"""Checks a voice as it is enrolled. The api decodes no audio and loads no model itself, so a child process does."""

from voxscreen.errors import BadInput, ModelUnavailable
from voxscreen.settings import Settings
from voxscreen.store.vault import VaultFile
from voxscreen.worker.messages import Failure, Verdict, VoiceSample
from voxscreen.worker.scoring_process import ScoringProcess

_TIMEOUT_S = 300


def check_voice(settings: Settings, file: VaultFile) -> None:
    """Raise `BadInput` unless `file` is one person speaking, and `ModelUnavailable` if the check cannot run."""
    process = ScoringProcess(settings, VoiceSample(file))
    try:
        answer = process.receive(_TIMEOUT_S)
    finally:
        process.kill()
    if not isinstance(answer, Verdict):
        cause = answer.reason if isinstance(answer, Failure) else "It took too long."
        raise ModelUnavailable(f"The voice could not be checked. {cause}")
    if answer.flaw:
        raise BadInput(f"The voice was not enrolled. {answer.flaw.message}", answer.flaw.cause)
