"""Things that go wrong in a deployment. Each is brought about for as long as its `with` block lasts, then mended."""

import resource
import signal
from contextlib import contextmanager, suppress

import psutil

from tests.support.deployment import Deployment, scoring_process_of
from tests.support.servers import Postgres, Redis, until


@contextmanager
def stopped(server: Postgres | Redis):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def frozen(server: Redis):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextmanager
def flushed(server: Redis):
    server.client().flushall()
    yield
    server.client().flushall()


@contextmanager
def unable_to_write(process: psutil.Process):
    """No file of the process can grow past a kilobyte, which to it is a full disk."""
    limits = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_FSIZE, limits)


def kill(deployment: Deployment, process: psutil.Popen) -> None:
    """`kill -9` the api or a worker, and start another in its place."""
    scorer = scoring_process_of(process)
    process.kill()
    process.wait()
    if scorer:
        with suppress(psutil.NoSuchProcess):
            scorer.resume()
            until(lambda: scorer.status() == psutil.STATUS_ZOMBIE)  # it must not outlive its parent
    if process is deployment.api:
        deployment.start_api()
    else:
        deployment.workers.remove(process)
        deployment.start_worker()


def hang(deployment: Deployment, address: str, attempt: int = 1) -> tuple[psutil.Popen, psutil.Process]:
    """Freeze the scoring process as it starts this attempt. Return its worker, and itself."""
    started = until(lambda: deployment.logged("Attempt started", address)[attempt - 1 :], timeout_s=300)
    (worker,) = (process for process in (deployment.api, *deployment.workers) if process.pid == started[0]["pid"])
    scorer = scoring_process_of(worker)
    scorer.suspend()
    return worker, scorer
