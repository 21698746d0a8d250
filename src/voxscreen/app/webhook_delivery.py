"""Empties the webhooks' outbox, in every api. Each webhook has its own task, so that none holds up another."""

import asyncio
import json
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from uuid import UUID

import httpx
from anyio import to_thread
from standardwebhooks import Webhook

from voxscreen.store import webhooks
from voxscreen.store.errors import Unavailable
from voxscreen.store.store import Store
from voxscreen.store.tables import Delivery
from voxscreen.store.webhooks import Endpoint

log = logging.getLogger(__name__)

_POLL_S = 0.5
_UNPOOLED = httpx.Limits(max_connections=None, max_keepalive_connections=0)  # or those that hang would fill the pool


@asynccontextmanager
async def delivering(store: Store) -> AsyncIterator[None]:
    """Deliver in the background. An attempt that leaving cuts short is made again after the next start."""
    if not store.settings.webhook_origins:
        yield
        return
    # No proxy and no .netrc from the environment; the system's certificates, so that a hospital's own authority counts.
    async with (
        httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False, timeout=None, limits=_UNPOOLED) as http,
        asyncio.TaskGroup() as tasks,
    ):
        watcher = tasks.create_task(_Sender(store, http).watch())
        yield
        watcher.cancel()


class _Sender:
    def __init__(self, store: Store, http: httpx.AsyncClient) -> None:
        self._store = store
        self._http = http
        self._timeout_s = store.settings.webhook_timeout_s
        self._busy: set[UUID] = set()

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(Unavailable):
                    for webhook_id in await to_thread.run_sync(self._due) - self._busy:
                        self._busy.add(webhook_id)
                        tasks.create_task(self._drain(webhook_id))
                await asyncio.sleep(_POLL_S)

    async def _drain(self, webhook_id: UUID) -> None:
        try:
            while claimed := await to_thread.run_sync(self._claim, webhook_id):
                if error := await self._post(*claimed):
                    log.warning("Webhook failed", extra={"webhook": webhook_id, "reason": error})
                await to_thread.run_sync(self._settle, claimed[0], error)
        except Exception:
            log.exception("Cannot deliver", extra={"webhook": webhook_id})
        finally:
            self._busy.discard(webhook_id)

    async def _post(self, delivery: Delivery, endpoint: Endpoint, sent_at: datetime) -> str | None:
        """Return what went wrong. The answer's body is never read, and a redirect never followed."""
        if not webhooks.is_allowed(endpoint.url, self._store.settings):
            return "The operator no longer allows its origin."
        message_id = str(delivery.id)
        event = {"type": f"screening.{delivery.event}", "timestamp": delivery.created_at.isoformat()}
        body = json.dumps(event | {"data": {"id": str(delivery.screening_id)}})
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "voxscreen",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": Webhook(endpoint.secret).sign(message_id, sent_at, body),
        }
        try:
            request = httpx.Request("POST", endpoint.url, content=body, headers=headers)  # without the client's cookies
            async with asyncio.timeout(self._timeout_s):
                response = await self._http.send(request, stream=True, follow_redirects=False)
                await response.aclose()
        except TimeoutError:
            return f"It did not answer in {self._timeout_s:g} s."
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return f"It could not be reached ({type(error).__name__})."
        return None if response.is_success else f"It answered {response.status_code}."

    def _due(self) -> set[UUID]:
        with self._store.read() as tx:
            return webhooks.with_due_deliveries(tx)

    def _claim(self, webhook_id: UUID) -> tuple[Delivery, Endpoint, datetime] | None:
        with self._store.write() as tx:
            return webhooks.claim(tx, webhook_id, 2 * self._timeout_s)

    def _settle(self, delivery: Delivery, error: str | None) -> None:
        with self._store.write() as tx:
            webhooks.settle(tx, delivery, error)
