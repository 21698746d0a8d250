"""Resumable uploads: tus 1.0 (https://tus.io/protocols/resumable-upload)."""

import asyncio
import base64
import re
from contextlib import suppress
from datetime import datetime
from email.utils import format_datetime
from time import monotonic
from typing import Any
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from voxscreen.app.api.playback import AUDIO, streamed
from voxscreen.app.api.screenings import purge_now
from voxscreen.app.context import AsClinician, Parts, Service
from voxscreen.app.middleware import TUS_PATH, TUS_VERSION, allow_body
from voxscreen.errors import BadInput
from voxscreen.settings import Settings
from voxscreen.store import audit, tables, uploads
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import NotFound
from voxscreen.store.uploads import CHUNK_BYTES, Details
from voxscreen.store.vault import Spool

open_router = APIRouter(prefix=TUS_PATH, tags=["uploads"])
router = APIRouter(prefix=TUS_PATH, tags=["uploads"])

REQUEST_HEADERS = ("Tus-Resumable", "Upload-Length", "Upload-Defer-Length", "Upload-Offset", "Upload-Metadata")
RESPONSE_HEADERS = (*REQUEST_HEADERS, "Upload-Expires", "Tus-Version", "Tus-Extension", "Tus-Max-Size")

_MEDIA_TYPE = "application/offset+octet-stream"
_MAX_METADATA = 4096
_CHUNK_S = 5  # a slow sender's bytes are stored this often, so that a crash of the api costs no more
_SETTLE_S = 1


class Upload(BaseModel):
    """One that has not become a screening yet."""

    id: UUID
    offset: int = Field(description="How many bytes are stored.")
    length: int | None = Field(description="Null while it is deferred.")
    metadata: dict[str, str]
    created_at: datetime
    written_at: datetime
    expires_at: datetime


async def _check_version(request: Request) -> None:
    if request.headers.get("Tus-Resumable") != TUS_VERSION:
        raise HTTPException(412, f"Send `Tus-Resumable: {TUS_VERSION}`.", {"Tus-Version": TUS_VERSION})


_TUS: dict[str, Any] = {"dependencies": [Depends(_check_version)], "response_class": Response}


@open_router.options("", status_code=204)
def describe_uploads(service: Service, response: Response) -> None:
    """The version, the extensions and the largest size, in tus's headers."""
    response.headers["Tus-Version"] = TUS_VERSION
    response.headers["Tus-Extension"] = "creation,creation-defer-length,termination,expiration"
    response.headers["Tus-Max-Size"] = str(service.store.settings.max_upload_bytes)


@router.post("", status_code=201, **_TUS)
def create_upload(request: Request, response: Response, service: Service, actor: AsClinician) -> None:
    """Begin an upload, with `Upload-Length` or `Upload-Defer-Length: 1`. Use a tus client."""
    length = _number(request, "Upload-Length")
    if request.headers.get("Upload-Defer-Length") != ("1" if length is None else None):
        raise HTTPException(400, "Send either `Upload-Length` or `Upload-Defer-Length: 1`.")
    details = _details(request.headers.get("Upload-Metadata", ""))
    with service.store.write() as tx:
        row = uploads.create(tx, actor, details, length, service.store.settings)
    response.headers.update(_progress(row, service.store.settings) | {"Location": f"{TUS_PATH}/{row.id}"})


@router.head("/{upload_id}", **_TUS)
async def get_upload_offset(upload_id: UUID, response: Response, service: Service, actor: AsClinician) -> None:
    """`Upload-Offset` says where to go on."""
    if appended := service.appending.get((actor.clinic_id, upload_id)):  # what a broken request brought is being stored
        with suppress(TimeoutError):
            await asyncio.wait_for(appended.wait(), _SETTLE_S)

    def state() -> dict[str, str]:
        with service.store.read() as tx:
            row = uploads.get(tx, actor, upload_id, service.store.settings)
            metadata = uploads.details_of(tx, row).header
        length = {"Upload-Defer-Length": "1"} if row.length is None else {"Upload-Length": str(row.length)}
        return _progress(row, service.store.settings) | length | ({"Upload-Metadata": metadata} if metadata else {})

    response.headers.update(await to_thread.run_sync(state))


@router.patch("/{upload_id}", status_code=204, **_TUS)
async def append_to_upload(
    upload_id: UUID, request: Request, response: Response, service: Service, actor: AsClinician
) -> None:
    """Send the bytes that follow `Upload-Offset`."""
    store = service.store
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != _MEDIA_TYPE:
        raise HTTPException(415, f"Send `Content-Type: {_MEDIA_TYPE}`.")
    offset, length = _number(request, "Upload-Offset"), _number(request, "Upload-Length")
    if offset is None:
        raise HTTPException(400, "Send `Upload-Offset`.")

    def begin() -> tables.Upload:
        with store.read() if length is None else store.write() as tx:
            row = uploads.get(tx, actor, upload_id, store.settings, lock=length is not None)
            uploads.check_offset(row, offset)
            if length is not None:
                try:
                    uploads.declare(row, length, store.settings)
                except BadInput as error:
                    raise HTTPException(400, str(error)) from None
            allow_body(request, (store.settings.max_upload_bytes if row.length is None else row.length) - offset)
        return row

    row = await to_thread.run_sync(begin)
    appended = service.appending[actor.clinic_id, upload_id] = asyncio.Event()
    try:
        row = await _receive(request, service, actor, row)
    finally:
        appended.set()
        service.appending.pop((actor.clinic_id, upload_id), None)
    response.headers.update(_progress(row, store.settings))


@router.put("/{upload_id}/metadata", status_code=204, **_TUS)
def replace_upload_metadata(upload_id: UUID, request: Request, service: Service, actor: AsClinician) -> None:
    """Send a new `Upload-Metadata`, as when the patient's reference is given after recording has begun."""
    details = _details(request.headers.get("Upload-Metadata", ""))
    with service.store.write() as tx:
        uploads.describe(tx, actor, uploads.get(tx, actor, upload_id, service.store.settings, lock=True), details)


@router.delete("/{upload_id}", status_code=204, **_TUS)
def delete_upload(upload_id: UUID, service: Service, actor: AsClinician) -> None:
    """Delete an upload that is not to become a screening."""

    def remove(tx: Transaction) -> None:
        if not uploads.remove(tx, actor, [upload_id]):
            raise NotFound("There is no such upload.")
        audit.record(tx, actor, "upload_deleted", upload_id)

    service.store.remove(remove)
    purge_now(service.store)


@router.get("")
def list_uploads(service: Service, actor: AsClinician) -> list[Upload]:
    """Those that this key or user began, oldest first."""
    settings = service.store.settings
    with service.store.read() as tx:
        return [
            Upload(
                id=row.id,
                offset=row.received,
                length=row.length,
                metadata=uploads.details_of(tx, row).metadata,
                created_at=row.created_at,
                written_at=row.written_at,
                expires_at=uploads.expiry(row, settings),
            )
            for row in uploads.own(tx, actor, settings)
        ]


@router.get("/{upload_id}", response_class=StreamingResponse, responses={200: AUDIO})
def get_upload(upload_id: UUID, service: Service, actor: AsClinician) -> StreamingResponse:
    """The bytes so far, for the key or user that began the upload."""
    with service.store.write() as tx:
        row = uploads.get(tx, actor, upload_id, service.store.settings)
        if row.actor != actor.name:
            raise NotFound("Only whoever began an upload can read it.")
        chunks = uploads.chunks_of(tx, row)
        audit.record(tx, actor, "played", upload_id)
    return streamed(uploads.read(service.store, chunks), row.received)


async def _receive(request: Request, service: Parts, actor: Actor, row: tables.Upload) -> tables.Upload:
    """Store the body in chunks.

    While the length is deferred, a broken request leaves no part of a chunk. Its sender may be a recorder that never
    comes back, and a recording that ends in the middle of a frame counts as damaged.
    """
    store, body, ended = service.store, request.stream(), False
    while not ended:
        with Spool(store.settings.data_dir) as spool:
            spool.begin("chunk")
            part, due, broken = spool.layout.parts[0], monotonic() + _CHUNK_S, None
            try:
                async for data in body:
                    await to_thread.run_sync(spool.write, data, limiter=service.parsing)
                    if part.size >= CHUNK_BYTES or (row.length is not None and monotonic() > due):
                        break
                else:
                    ended = True
            except (ClientDisconnect, HTTPException) as error:
                if row.length is None or getattr(error, "status_code", 408) != 408:
                    raise
                broken = error
            if part.size:
                row = await to_thread.run_sync(
                    uploads.append, store, actor, row.id, row.received, spool, limiter=service.storing
                )
            if broken:
                raise broken
    return row


def _progress(row: tables.Upload, settings: Settings) -> dict[str, str]:
    expires = format_datetime(uploads.expiry(row, settings), usegmt=True)
    return {"Upload-Offset": str(row.received), "Upload-Expires": expires}


def _number(request: Request, header: str) -> int | None:
    if (text := request.headers.get(header)) is not None and not re.fullmatch(r"[0-9]{1,18}", text):
        raise HTTPException(400, f"`{header}` must be a whole number of bytes.")
    return None if text is None else int(text)


def _details(header: str) -> Details:
    pairs = [pair.strip().partition(" ") for pair in header.split(",")] if header.strip() else []
    with suppress(ValueError):
        metadata = {key: base64.b64decode(value, validate=True).decode(errors="replace") for key, _, value in pairs}
        if len(header) <= _MAX_METADATA and len(metadata) == len(pairs) and all(metadata):
            return Details(metadata=metadata, header=header.strip())
    raise HTTPException(
        400, f"`Upload-Metadata` must be distinct keys, each with a value in base64, in {_MAX_METADATA} characters."
    )
