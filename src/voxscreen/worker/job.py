"""The job itself, and the process that runs it. Only here does the service import the models."""

import gc
import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection

from voxscreen.models.collector import Collector
from voxscreen.models.screener import FORCED, Screener
from voxscreen.models.shared import SharedModels
from voxscreen.models.speakers.patient import Selection
from voxscreen.result import Caution, NeedsInput, Unscorable
from voxscreen.settings import Settings
from voxscreen.store.blobs import Blobs, open_blobs
from voxscreen.store.jobs import BundleSource, Job
from voxscreen.store.screenings import Answer
from voxscreen.store.tables import NO_MODEL
from voxscreen.store.unpacking import unpack
from voxscreen.worker.messages import Cancel, Failure, Load, Progress, Ready, Verdict, VoiceSample

log = logging.getLogger(__name__)

_ERASED = Caution(
    code="clinician_voice_erased",
    message="The clinician's enrolled voice was erased before this was scored, so it was not used.",
)


def run_job(job: Job, screener: Collector, blobs: Blobs, progress: Callable[[str, float], None]) -> Answer:
    """Screen one upload, decrypting it as the decoder reads."""
    submission, enrolled = job.submission, job.enrolled_voice
    with ExitStack() as stack:
        upload = stack.enter_context(job.recording.open(blobs))
        voice = next(map(upload.part, submission.layout.named("clinician_voice")), None)
        if enrolled:
            voice = stack.enter_context(enrolled.file.open(blobs)).part(enrolled.file.layout.parts[0])
        selection = Selection(submission.patient_speech, submission.turns, voice).choosing(submission.voices)
        workings, known = job.workings, set(job.workings.heard)
        if workings.turns:
            selection = replace(selection, turns=workings.turns, chosen=True)
        try:
            result = screener.screen(map(upload.part, submission.layout.named("audio")), selection, progress, workings)
            question = []
        except NeedsInput as needs_input:
            result, question = needs_input.result, needs_input.result.voices
    for each in result.voices:
        each.name = enrolled.name if enrolled and each.role == "clinician" else None
    result.voices = submission.voices or result.voices
    if submission.clinician_id and not enrolled and selection.turns is None and not submission.voices:
        result.warnings = [*result.warnings, _ERASED]
    if job.forced and result.segments and FORCED not in result.warnings:
        result.warnings = [*result.warnings, FORCED]
    workings.heard = {key: each for key, each in workings.heard.items() if key not in known}  # those are stored already
    return Answer(result=result, voices=question, forced=FORCED in result.warnings, workings=workings)


def examine_voice(sample: VoiceSample, settings: Settings) -> Verdict | Failure:
    """Put the recording through the step that each screening with it will."""
    from voxscreen.models.speakers.embedding import load_encoder
    from voxscreen.models.speakers.enrolment import enrol

    try:
        with sample.file.open(open_blobs(settings)) as reader:
            enrol(reader.part(sample.file.layout.parts[0]), load_encoder(settings.speaker_model))
    except Unscorable as flaw:
        return Verdict(flaw.reason)
    except Exception as error:
        return _failure(error)
    return Verdict(None)


def load(source: BundleSource, blobs: Blobs, settings: Settings, shared: SharedModels | None = None) -> Collector:
    """Fetch whatever the bundle needs that is not on this machine, and run its models once."""
    screener = Screener(unpack(source, blobs, settings), settings, shared) if source.place else Collector(settings)
    screener.warm_up()
    return screener


def serve_jobs(pipe: Connection, settings: Settings) -> None:
    """Load the bundles and answer the jobs that come down `pipe`."""
    screeners: dict[BundleSource | None, Collector] = {}
    shared, blobs = SharedModels(), cache(lambda: open_blobs(settings))

    def progress(stage: str, fraction: float) -> None:
        if pipe.poll():  # during a job, nothing but a cancellation is sent
            raise Cancel
        pipe.send(Progress(stage, fraction))

    def answer(message: Load | Job) -> Ready | Answer:
        if isinstance(message, Job):
            return run_job(message, screeners[message.source], blobs(), progress)
        for source in [source for source in screeners if source not in message.keep]:
            del screeners[source]
        gc.collect()  # models refer to themselves
        if message.source is None:
            return Ready(NO_MODEL)
        loaded = screeners[message.source] = load(message.source, blobs(), settings, shared)
        return Ready(loaded.bundle.id if isinstance(loaded, Screener) else NO_MODEL)

    while True:
        if isinstance(message := pipe.recv(), Cancel):
            continue
        try:
            pipe.send(answer(message))
        except Cancel:
            pipe.send(Cancel())
        except Exception as error:
            pipe.send(_failure(error))


def _failure(error: Exception) -> Failure:
    log.error("Scoring failed", exc_info=error)
    return Failure.of(error)
