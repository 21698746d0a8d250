"""The reference client: an upload that resumes and is safe to repeat, and a wait that outlasts a restart."""

import io
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO
from uuid import uuid4

import httpx

from voxscreen.errors import VoxscreenError

_TRANSIENT = {408, 429, 502, 503, 504}
_TUS = {"Tus-Resumable": "1.0.0"}
_JSON = "application/json"
_CHUNK_BYTES = 8 * 2**20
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
        parts: list[tuple[str, Any]] = [(field, (field, file)) for field, file in files if field != "audio"]
        addresses: list[str] = []
        try:
            for file in (file for field, file in files if field == "audio"):
                size = file.seek(0, io.SEEK_END)
                created = self._request("POST", "/v1/uploads", headers=_TUS | {"Upload-Length": str(size)})
                addresses.append(created.headers["Location"])
                self._send(addresses[-1], file, size)
            parts += [("upload", (None, address)) for address in addresses]
            headers = {"Idempotency-Key": key or str(uuid4())}
            return self._call("POST", "/v1/screenings", files=parts, data=fields, headers=headers)
        except (Refused, KeyboardInterrupt):
            with suppress(httpx.TransportError):  # they expire anyway
                for address in addresses:
                    self._http.delete(address, headers=_TUS, timeout=5)
            raise

    def _send(self, address: str, file: BinaryIO, size: int) -> None:
        """After a failure, it goes on from where the service says that it is."""
        offset = 0
        while offset < size:
            file.seek(offset)
            headers = _TUS | {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
            if not (data := file.read(min(_CHUNK_BYTES, size - offset))):
                raise Refused("The file became shorter while it was being sent.", None)
            answer = self._request("PATCH", address, content=data, headers=headers, also=409)
            if answer.status_code == 409:  # an attempt that seemed to fail was stored, in whole or in part
                answer = self._request("HEAD", address, headers=_TUS)
            offset = int(answer.headers["Upload-Offset"])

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
        return self._request(method, path, **options).json()

    def _request(self, method: str, path: str, also: int | None = None, **options: Any) -> httpx.Response:
        """`also` is a status to return like a success."""
        for attempt in range(self._retries + 1):
            pause_s, status = min(2**attempt, _MAX_PAUSE_S), None
            try:
                response = self._http.request(method, path, **options)
            except httpx.TransportError as error:
                flaw = f"{self._http.base_url} cannot be reached ({str(error) or type(error).__name__})."
            else:
                is_ours = "Tus-Resumable" in response.headers or response.headers.get("Content-Type") == _JSON
                if is_ours and (response.is_success or response.status_code == also):
                    return response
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
    if response.headers.get("Content-Type") == "application/problem+json" and response.content:
        return f"{response.json()['detail']} (HTTP {response.status_code})"
    return f"{response.url} answered {response.status_code}, and not as voxscreen does. Check the address."
