"""The job itself, and the process that runs it. Only here does the service import the models."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from shutil import copyfileobj

from filelock import FileLock

from voxscreen.bundle import Bundle, read_bundle
from voxscreen.errors import BadBundle
from voxscreen.models.screener import Screener
from voxscreen.models.speakers.patient import Selection
from voxscreen.result import Caution, NeedsInput, Unscorable
from voxscreen.settings import Settings
from voxscreen.store.blobs import Blobs, open_blobs, writing_to
from voxscreen.store.queue import Job
from voxscreen.store.screenings import Answer
from voxscreen.store.vault import VaultFile
from voxscreen.worker.messages import BundleSource, Cancel, Failure, Progress, Ready, Verdict, VoiceSample

log = logging.getLogger(__name__)

_ERASED = Caution(
    code="clinician_voice_erased",
    message="The clinician's enrolled voice was erased before this was scored, so it was not used.",
)


def run_job(job: Job, screener: Screener, blobs: Blobs, progress: Callable[[str, float], None]) -> Answer:
    """Screen one upload, decrypting it as the decoder reads."""
    submission, enrolled = job.submission, job.enrolled_voice
    with ExitStack() as stack:
        upload = stack.enter_context(job.recording.open(blobs))
        voice = next(map(upload.part, submission.layout.named("clinician_voice")), None)
        if enrolled:
            voice = stack.enter_context(enrolled.file.open(blobs)).part(enrolled.file.layout.parts[0])
        selection = Selection(submission.patient_speech, submission.turns, voice).choosing(submission.voices)
        try:
            result = screener.screen(map(upload.part, submission.layout.named("audio")), selection, progress)
            question = []
        except NeedsInput as needs_input:
            result, question = needs_input.result, needs_input.result.voices
    for each in result.voices:
        each.name = enrolled.name if enrolled and each.role == "clinician" else None
    result.voices = submission.voices or result.voices
    if submission.clinician_id and not enrolled and selection.turns is None and not submission.voices:
        result.warnings = [*result.warnings, _ERASED]
    return Answer(result=result, voices=question, forced=screener.bundle.forced and result.outcome != "unscorable")


def examine_voice(sample: VoiceSample, settings: Settings) -> Verdict | Failure:
    """Put the recording through the step that each screening with it will."""
    from voxscreen.models.speakers.embedding import load_encoder
    from voxscreen.models.speakers.enrolment import enrol

    try:
        with sample.file.open(open_blobs(settings)) as reader:
            enrol(reader.part(sample.file.layout.parts[0]), load_encoder(settings.speaker_model))
    except Unscorable as flaw:
        return Verdict(str(flaw))
    except Exception as error:
        return _failure(error)
    return Verdict(None)


def load(source: BundleSource, blobs: Blobs, settings: Settings) -> Screener:
    """Fetch whatever the bundle needs that is not on this machine, and run its models once."""
    bundle = read_bundle(source.place) if isinstance(source.place, Path) else _unpack(source.place, blobs, settings)
    screener = Screener(bundle, settings)
    screener.warm_up()
    return screener


def serve_jobs(pipe: Connection, settings: Settings, source: BundleSource) -> None:
    """Load one bundle, then answer each job that comes down `pipe`."""

    def progress(stage: str, fraction: float) -> None:
        if pipe.poll():  # during a job, nothing but a cancellation is sent
            raise Cancel
        pipe.send(Progress(stage, fraction))

    try:
        blobs = open_blobs(settings)
        screener = load(source, blobs, settings)
    except Exception as error:
        pipe.send(_failure(error))
        return
    pipe.send(Ready(screener.bundle.id))
    while True:
        if isinstance(job := pipe.recv(), Cancel):
            continue
        try:
            pipe.send(run_job(job, screener, blobs, progress))
        except Cancel:
            pipe.send(Cancel())
        except Exception as error:
            pipe.send(_failure(error))


def _failure(error: Exception) -> Failure:
    log.error("Scoring failed", exc_info=error)
    return Failure.of(error)


def _unpack(file: VaultFile, blobs: Blobs, settings: Settings) -> Bundle:
    """Copy the bundle from the vault to this machine, unless a sound copy is here."""
    folder = settings.data_dir / "unpacked" / file.name
    with writing_to(folder):
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(BadBundle):
                return read_bundle(folder)
            with file.open(blobs) as reader:
                for part in file.layout.parts:
                    with (folder / part.name).open("wb") as copy:
                        copyfileobj(reader.part(part), copy)
    return read_bundle(folder)
