"""Puts the processes together: the api, with a worker of its own if there is no broker, and the Celery worker."""

import logging
import resource
import signal
import socket
from functools import partial
from threading import Event, Thread
from types import FrameType

import uvicorn

from voxscreen import demo
from voxscreen.app.factory import create_app
from voxscreen.bundle import read_bundle
from voxscreen.errors import BadInput
from voxscreen.logs import configure_logging
from voxscreen.store.store import Store
from voxscreen.worker.sweeper import LeaseWatch, repeat, sweep
from voxscreen.worker.voice_check import check_voice
from voxscreen.worker.wav import as_wav
from voxscreen.worker.worker import Worker

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from error


def run_api(store: Store, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, then drain."""
    settings = store.settings
    stopping = _start(store)
    if settings.broker_url:
        from voxscreen.broker import Publisher, celery_app

        wake = Publisher(celery_app(settings.broker_url, store.id)).wake
    else:
        worker = Worker(store, demo.BUNDLE, stopping)
        wake = worker.wake
        working = Thread(target=worker.run, name="worker")
        working.start()
    try:
        app = create_app(
            store, wake, partial(check_voice, settings), partial(as_wav, settings), stopping, read_bundle(demo.BUNDLE)
        )
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=round(settings.drain_s)
        )
        log.info("Listening on %s port %d", *listener.getsockname()[:2])
        _Server(config, stopping).run([listener])
    finally:
        stopping.set()
        if not settings.broker_url:
            wake()
            working.join()


def run_worker(store: Store) -> None:
    """Score until SIGTERM or Ctrl-C, then drain."""
    from voxscreen.broker import celery_app
    from voxscreen.worker.consumer import consume

    if store.settings.broker_url is None:
        raise BadInput("A worker needs VOXSCREEN_BROKER_URL. Without Redis, `voxscreen serve` scores by itself.")
    celery = celery_app(store.settings.broker_url, store.id)
    stopping = _start(store)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    worker = Worker(store, demo.BUNDLE, stopping)
    consume(celery, worker)
    worker.run()


def _start(store: Store) -> Event:
    """Do what both processes need, and return the event that stops them."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would put audio on the disk in clear
    configure_logging(store.settings.log_level)
    store.check_vault()
    stopping = Event()
    store.reserve.fill()
    for name, act in (("sweeper", partial(sweep, store)), ("leases", LeaseWatch(store).look)):
        Thread(target=repeat, args=(act, stopping, store.settings.lease_s / 6), name=name, daemon=True).start()
    return stopping


class _Server(uvicorn.Server):
    """Tells the worker and the long-polls of a shutdown as it begins; a lifespan handler would hear of it last."""

    def __init__(self, config: uvicorn.Config, stopping: Event) -> None:
        super().__init__(config)
        self._stopping = stopping

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True
        self._stopping.set()
