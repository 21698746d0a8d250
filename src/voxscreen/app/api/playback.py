"""Giving a recording back, decrypted as it is sent, whole or by the range that a player asks for."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from itertools import chain
from typing import Annotated, Any
from uuid import UUID

import filetype
from anyio import to_thread
from fastapi import APIRouter, Header, HTTPException, Path
from fastapi.responses import StreamingResponse

from voxscreen.app.context import AsReader, Service
from voxscreen.store import audit, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.errors import NotFound
from voxscreen.store.store import Store
from voxscreen.store.vault import BLOCK, Part, Reader, VaultFile

router = APIRouter(prefix="/v1/screenings", tags=["screenings"])

_UNKNOWN = "application/octet-stream"
AUDIO = {
    "content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in ("audio/*", "video/*", _UNKNOWN)}
}
_HEAD_BYTES = 512
_ASF = bytes.fromhex("3026b2758e66cf11")
_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))", re.ASCII)


Wanted = Annotated[str | None, Header(alias="Range")]
_RANGED: dict[str, Any] = {"response_class": StreamingResponse, "responses": {200: AUDIO, 206: AUDIO}}


@router.get("/{screening_id}/audio", **_RANGED)
async def get_recording(
    screening_id: UUID, service: Service, actor: AsReader, wanted: Wanted = None
) -> StreamingResponse:
    """The whole recording as WAV, on the clock of the result's times. The first call for it takes some seconds."""
    recording = await to_thread.run_sync(_played, service.store, actor, screening_id)
    reader, part = await service.playable.open(screening_id, recording)
    return _ranged(closing(reader), part, wanted, _named("recording", "wav", "audio/wav"))


@router.get("/{screening_id}/audio/{index}", **_RANGED)
def get_audio(
    screening_id: UUID,
    index: Annotated[int, Path(ge=0, description="0 for the first file of the upload.")],
    service: Service,
    actor: AsReader,
    wanted: Wanted = None,
) -> StreamingResponse:
    """One file of the recording, as it was uploaded."""
    recording, blobs = _played(service.store, actor, screening_id, index), service.store.blobs
    part = recording.layout.named("audio")[index]
    head = b"".join(_blocks(recording.open(blobs), part, 0, _HEAD_BYTES))  # also shows a vault that is away, in time
    return _ranged(recording.open(blobs), part, wanted, _named_by_content(f"recording-{index + 1}", head))


def streamed(blocks: Iterator[bytes], size: int) -> StreamingResponse:
    head = next(blocks, b"")
    headers = _named_by_content("recording", head) | {"Content-Length": str(size)}
    return StreamingResponse(chain([head], blocks), headers=headers)


def _played(store: Store, actor: Actor, screening_id: UUID, index: int = 0) -> VaultFile:
    with store.write() as tx:
        recording = screenings.recording_of(tx, screenings.get(tx, actor, screening_id))
        if index >= (count := len(recording.layout.named("audio"))):
            raise NotFound(f"The upload has {count} file(s), numbered from 0.")
        audit.record(tx, actor, "played", screening_id)
    return recording


def _ranged(
    opened: AbstractContextManager[Reader], part: Part, wanted: str | None, headers: dict[str, str]
) -> StreamingResponse:
    span = _span(wanted, part.size)
    start, end = span or (0, part.size)
    headers |= {"Accept-Ranges": "bytes", "Content-Length": str(end - start)}
    if span:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{part.size}"
    return StreamingResponse(_blocks(opened, part, start, end), 206 if span else 200, headers)


def _named_by_content(stem: str, head: bytes) -> dict[str, str]:
    """Safari plays nothing without a type. It is never one that a browser would run."""
    if head.startswith(_ASF):  # `filetype` knows it only as video
        return _named(stem, "wma", "audio/x-ms-wma")
    kind = filetype.audio_match(head) or filetype.video_match(head)
    return _named(stem, kind.extension, kind.mime) if kind else _named(stem, "audio", _UNKNOWN)


def _named(stem: str, extension: str, media_type: str) -> dict[str, str]:
    return {"Content-Type": media_type, "Content-Disposition": f'inline; filename="{stem}.{extension}"'}


def _span(header: str | None, size: int) -> tuple[int, int] | None:
    """The start and end of a single range. Any other header is ignored, as HTTP allows."""
    if not (match := _RANGE.fullmatch(header or "")):
        return None
    first, last, tail = match.groups()
    start, end = (max(size - int(tail), 0), size) if tail else (int(first), min(int(last or size) + 1, size))
    if start >= end:
        raise HTTPException(416, f"The file has {size} bytes.", {"Content-Range": f"bytes */{size}"})
    return start, end


def _blocks(opened: AbstractContextManager[Reader], part: Part, start: int, end: int) -> Iterator[bytes]:
    with opened as reader, reader.part(part) as file:
        file.seek(start)
        for position in range(start, end, BLOCK):
            yield file.read(min(BLOCK, end - position))
