"""The reference client: an upload that is safe to repeat, and a wait that outlasts a restart of the service."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO
from uuid import uuid4

import httpx

from voxscreen.errors import VoxscreenError

_TRANSIENT = {408, 429, 502, 503, 504}
_MAX_PAUSE_S = 30
_POLL_S = 2  # short, so that progress shows


class Refused(VoxscreenError):
    """The service would not take a call, or stayed out of reach."""

    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """`http` has the service's address and the key. `on_retry` is told why a call will be repeated."""

    def __init__(self, http: httpx.Client, retries: int, on_retry: Callable[[str], None]) -> None:
        self._http = http
        self._retries = retries
        self._on_retry = on_retry

    def upload(
        self, files: Sequence[tuple[str, BinaryIO]], fields: Mapping[str, str], key: str | None = None
    ) -> dict[str, Any]:
        """Every attempt has the same Idempotency-Key, so there is one screening however many of them arrive."""
        parts = [(field, (field, file)) for field, file in files]  # a file's own name often names the patient
        return self._call(
            "POST", "/v1/screenings", files=parts, data=fields, headers={"Idempotency-Key": key or str(uuid4())}
        )

    def change(self, method: str, screening_id: str, part: str, body: Mapping[str, Any] | None) -> dict[str, Any]:
        """`part` is empty for the screening itself, or a path below it."""
        return self._call(method, f"/v1/screenings/{screening_id}{part}", json=body)

    def wait(self, screening: dict[str, Any], on_progress: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
        """Return the screening once it is neither queued nor running."""
        while screening["status"] in ("queued", "running"):
            on_progress(screening)
            screening = self._call("GET", f"/v1/screenings/{screening['id']}", params={"wait": _POLL_S})
        return screening

    def _call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        for attempt in range(self._retries + 1):
            pause_s, status = min(2**attempt, _MAX_PAUSE_S), None
            try:
                response = self._http.request(method, path, **options)
            except httpx.TransportError as error:
                flaw = f"{self._http.base_url} cannot be reached ({str(error) or type(error).__name__})."
            else:
                if response.is_success and response.headers.get("Content-Type") == "application/json":
                    return response.json()
                flaw, status = _explain(response), response.status_code
                if response.status_code not in _TRANSIENT:
                    break
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause_s = int(asked)
            if attempt < self._retries:
                self._on_retry(f"{flaw} Trying again in {pause_s} s.")
                time.sleep(pause_s)
        raise Refused(flaw, status)


def _explain(response: httpx.Response) -> str:
    if response.headers.get("Content-Type") == "application/problem+json":
        return f"{response.json()['detail']} (HTTP {response.status_code})"
    return f"{response.url} answered {response.status_code}, and not as voxscreen does. Check the address."
