"""Wakes Celery workers through Redis. Messages are empty, and a lost one only delays a job: SQL is the queue."""

import logging
from contextlib import suppress
from queue import Full, Queue
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import UUID

from celery import Celery
from kombu.exceptions import OperationalError
from pydantic import RedisDsn, SecretStr, TypeAdapter, ValidationError

from voxscreen.errors import BadInput

TASK = "voxscreen.score_next"
_TIMEOUT_S = 5  # without it, a frozen Redis blocks for ever

log = logging.getLogger(__name__)


def celery_app(url: SecretStr, installation: UUID) -> Celery:
    """The queue is named after the installation, so that several can share one Redis."""
    try:
        TypeAdapter(RedisDsn).validate_python(url.get_secret_value())
    except ValidationError:
        raise BadInput("VOXSCREEN_BROKER_URL must look like redis://:password@host:6379/0.") from None
    app = Celery("voxscreen", broker=_verifying(url.get_secret_value()), set_as_current=False)
    app.conf.update(
        task_default_queue=f"voxscreen.{installation}",
        task_ignore_result=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        broker_transport_options={"socket_timeout": _TIMEOUT_S, "socket_connect_timeout": _TIMEOUT_S, "max_retries": 0},
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=0,  # a busy solo worker reads nothing anyway, and a limit delays its next read
    )
    return app


def _verifying(url: str) -> str:
    """Left to itself, kombu takes any certificate."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    query = {"ssl_cert_reqs": "required"} | dict(parse_qsl(parts.query))
    checks_name = query["ssl_cert_reqs"].lower().endswith("required")
    return parts._replace(query=urlencode({"ssl_check_hostname": checks_name} | query)).geturl()


class Publisher:
    """Publishes from a thread of its own, so that no request waits for Redis."""

    def __init__(self, app: Celery) -> None:
        self._app = app
        self._pending: Queue[None] = Queue(maxsize=100)
        Thread(target=self._publish, name="publisher", daemon=True).start()
        self.wake()  # connects before the first upload

    def wake(self) -> None:
        """Tell one worker that there is a job."""
        with suppress(Full):
            self._pending.put_nowait(None)

    def _publish(self) -> None:
        while True:
            self._pending.get()
            try:
                self._app.send_task(TASK)
            except OperationalError:
                log.warning("Redis does not answer; workers will find the job in the database")
            except Exception:
                log.exception("Could not wake a worker")
