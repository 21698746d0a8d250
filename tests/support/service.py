"""Fixtures for the service, from a bare store up to running processes with models."""

import socket
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Event, Thread

import pytest
import uvicorn
from fastapi import FastAPI

from tests.support.deployment import Client, Deployment
from tests.support.portal import Receiver
from tests.support.servers import S3, MissingProgram, Postgres
from voxscreen import demo
from voxscreen.app.factory import create_app
from voxscreen.bundle import read_bundle
from voxscreen.result import ModelRef, Result, ScoredSegment
from voxscreen.settings import Settings
from voxscreen.store import queue, shadows
from voxscreen.store.jobs import Job
from voxscreen.store.screenings import Answer
from voxscreen.store.store import Store
from voxscreen.worker.wav import as_wav
from voxscreen.workings import Workings

RESULT = Result(
    outcome="negative",
    probability=0.27,
    mean_logit=-1,
    segments=[ScoredSegment(start_s=0, end_s=30, logit=-1, transcript="I have been sleeping badly")],
    model=ModelRef(id="0123456789abcdef", language="en"),
)


@contextmanager
def skip_if_missing():
    try:
        yield
    except MissingProgram as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def postgres():
    with skip_if_missing(), Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with skip_if_missing(), S3() as server:
        yield server


@pytest.fixture
def database():
    """Which database `open_store`, `store` and `api` use. Put `both_databases` on a test to try each."""
    return "sqlite"


both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


@pytest.fixture
def location(database, tmp_path, request):
    """The settings that place a new installation."""
    settings = {"data_dir": tmp_path / "data", "key_dir": tmp_path / "keys"}
    if database == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    return settings


@pytest.fixture
def open_store(location):
    """Opens this test's installation, with any other settings."""
    with ExitStack() as stack:

        def open_(**settings) -> Store:
            store = Store(Settings(**location | settings))
            stack.callback(store.engine.dispose)
            return store

        yield open_


@pytest.fixture
def store(open_store):
    return open_store()


@dataclass
class Api:
    """The app on a real port in this process. It loads no model: `finish` ends a job, and any voice enrols."""

    app: FastAPI
    store: Store
    port: int
    stopping: Event
    stop: Callable[[], None]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def client(self, clinic: str = "clinic", role: str = "admin") -> Client:
        return Client(self.store, self.url, clinic, role)

    def finish(self, result: Result = RESULT, voices=(), forced=False, marks=()) -> Job:
        """Answer the next job as a worker would, and return it."""
        with self.store.write() as tx:
            claim = queue.claim(tx, 30)
            job = queue.job_for(tx, claim)
            queue.finish(
                tx,
                claim,
                Answer(result=result, voices=voices, forced=forced, workings=Workings(marks=marks)),
                {"scoring": 2},
            )
        return job

    def finish_shadow(self, result: Result, workings: Workings | None = None) -> Job:
        """Answer the next job of a shadow bundle."""
        with self.store.write() as tx:
            claim = shadows.claim(tx, 30)
            job = shadows.job_for(tx, claim)
            assert shadows.finish(tx, claim, Answer(result=result, workings=workings or Workings()))
        return job


@contextmanager
def running_api(store: Store, port: int = 0):
    stopping = Event()
    app = create_app(
        store, lambda: None, lambda voice: None, partial(as_wav, store.settings), stopping, read_bundle(demo.BUNDLE)
    )
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))

    def stop():
        stopping.set()
        server.should_exit = True
        thread.join()

    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        api = Api(app, store, listener.getsockname()[1], stopping, stop)
        thread.start()
        try:
            yield api
        finally:
            stop()


@pytest.fixture
def start_api(open_store):
    """Starts an `Api` with the given settings."""
    with ExitStack() as stack:
        yield lambda port=0, **settings: stack.enter_context(running_api(open_store(**settings), port))


@pytest.fixture
def api(start_api):
    return start_api()


@pytest.fixture
def client(api):
    """An admin of the clinic named `clinic`."""
    with api.client() as client:
        yield client


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="session")
def sample():
    """A recording that the demo bundle can score."""
    return demo.SAMPLE.read_bytes()


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """`voxscreen serve` with the demo bundle loaded. Tests share it: use a clinic of your own and break nothing."""
    with Deployment(tmp_path_factory.mktemp("embedded")) as deployment:
        deployment.start_api()
        deployment.wait_ready()
        yield deployment
