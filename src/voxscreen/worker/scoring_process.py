"""A child process that holds models. A job that hangs or crashes takes only that process with it."""

import multiprocessing
import os
import signal
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread

from voxscreen.logs import configure_logging
from voxscreen.settings import Settings
from voxscreen.store.jobs import Job
from voxscreen.store.screenings import Answer
from voxscreen.worker.messages import Cancel, Failure, Load, Progress, Ready, Verdict, VoiceSample


class ScoringProcess:
    """The worker's handle on the process."""

    def __init__(self, settings: Settings, sample: VoiceSample | None = None) -> None:
        """It serves jobs until it is killed. With a voice it checks that, and answers once."""
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(theirs, settings, sample), name="scoring")
        self._process.start()
        theirs.close()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def send(self, message: Job | Load | Cancel) -> None:
        with suppress(OSError):  # it has died, which `receive` will report
            self._pipe.send(message)

    def receive(self, timeout_s: float) -> Ready | Verdict | Progress | Answer | Failure | Cancel | None:
        """None if nothing came in time."""
        try:
            return self._pipe.recv() if self._pipe.poll(timeout_s) else None
        except (EOFError, OSError):
            self._process.join(timeout_s)
            return Failure("crash", f"The scoring process died (exit code {self._process.exitcode}).")

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _main(pipe: Connection, settings: Settings, sample: VoiceSample | None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to the whole group, but it is the worker that drains
        signal.signal(number, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()
    configure_logging(settings.log_level)
    from voxscreen.worker.job import examine_voice, serve_jobs  # imports torch, which the parent must not

    with suppress(EOFError, BrokenPipeError):
        if sample:
            pipe.send(examine_voice(sample, settings))
        else:
            serve_jobs(pipe, settings)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
