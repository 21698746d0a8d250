"""Things that go wrong in a deployment. Each is brought about for as long as its `with` block lasts, then mended."""

import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.deployment import Deployment, scoring_process_of
from tests.support.servers import Postgres, Redis, program, until
from tests.support.service import skip_if_missing


@contextmanager
def stopped(server: Postgres | Redis):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def frozen(server: Postgres | Redis):
    (parent := psutil.Process(server.process.pid)).suspend()
    processes = [parent, *parent.children()]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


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


def start_on_a_small_disk(deployment: Deployment) -> Path:
    """Start the api with its data on a disk of 16 MiB that only it sees. Return a path by which to reach that."""
    with skip_if_missing():
        own_mounts = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    data = deployment.store.settings.data_dir
    deployment.store.engine.dispose()
    shutil.copytree(data, deployment.folder / "seed")
    mount = 'mount -t tmpfs -o size=16m tmpfs "$0" && cp -r "$0"/../seed/. "$0" && exec "$@"'
    deployment.start_api([*own_mounts, "sh", "-c", mount, data])
    return Path(f"/proc/{deployment.api.pid}/root{data}")


def fill(folder: Path) -> None:
    with pytest.raises(OSError, match="No space"), (folder / "filler").open("ab") as file:
        file.write(bytes(2**24))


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
