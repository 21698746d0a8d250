"""Giving a recording back, decrypted as it is sent, whole or by the range that a player asks for."""

import re
from collections.abc import Iterator
from typing import Annotated
from uuid import UUID

import filetype
from fastapi import APIRouter, Header, HTTPException, Path
from fastapi.responses import StreamingResponse

from voxscreen.app.context import AsReader, Service
from voxscreen.store import audit, screenings
from voxscreen.store.blobs import Blobs
from voxscreen.store.errors import NotFound
from voxscreen.store.vault import BLOCK, Part, VaultFile

router = APIRouter(prefix="/v1/screenings", tags=["screenings"])

_UNKNOWN = "application/octet-stream"
_CONTENT = {
    "content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in ("audio/*", "video/*", _UNKNOWN)}
}
_HEAD_BYTES = 512
_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))", re.ASCII)


@router.get("/{screening_id}/audio/{index}", response_class=StreamingResponse, responses={200: _CONTENT, 206: _CONTENT})
def get_audio(
    screening_id: UUID,
    index: Annotated[int, Path(ge=0, description="0 for the first file of the upload.")],
    service: Service,
    actor: AsReader,
    wanted: Annotated[str | None, Header(alias="Range")] = None,
) -> StreamingResponse:
    """One file of the recording, as it was uploaded."""
    with service.store.write() as tx:
        recording = screenings.recording_of(tx, screenings.get(tx, actor, screening_id))
        parts = recording.layout.named("audio")
        if index >= len(parts):
            raise NotFound(f"The upload has {len(parts)} file(s), numbered from 0.")
        audit.record(tx, actor, "played", screening_id)
    part = parts[index]
    span = _span(wanted, part.size)
    start, end = span or (0, part.size)
    headers = {"Accept-Ranges": "bytes", "Content-Length": str(end - start)}
    if span:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{part.size}"
    blobs = service.store.blobs
    head = b"".join(_blocks(recording, blobs, part, 0, _HEAD_BYTES))  # also shows a vault that is away, in time
    return StreamingResponse(
        _blocks(recording, blobs, part, start, end), 206 if span else 200, headers, _media_type(head)
    )


def _media_type(head: bytes) -> str:
    """Safari plays nothing without one. It comes from the content, and is never one that a browser would run."""
    kind = filetype.audio_match(head) or filetype.video_match(head)
    return kind.mime if kind else _UNKNOWN


def _span(header: str | None, size: int) -> tuple[int, int] | None:
    """The start and end of a single range. Any other header is ignored, as HTTP allows."""
    if not (match := _RANGE.fullmatch(header or "")):
        return None
    first, last, tail = match.groups()
    start, end = (max(size - int(tail), 0), size) if tail else (int(first), min(int(last or size) + 1, size))
    if start >= end:
        raise HTTPException(416, f"The file has {size} bytes.", {"Content-Range": f"bytes */{size}"})
    return start, end


def _blocks(recording: VaultFile, blobs: Blobs, part: Part, start: int, end: int) -> Iterator[bytes]:
    with recording.open(blobs) as reader, reader.part(part) as file:
        file.seek(start)
        for position in range(start, end, BLOCK):
            yield file.read(min(BLOCK, end - position))
