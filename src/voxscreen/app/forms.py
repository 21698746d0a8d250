"""Reads a multipart form as it arrives. Recordings go through the cipher to a spool, and nothing else is large.

FastAPI's own `UploadFile` would write the body to a temporary file, in clear and before the key is checked.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from anyio import to_thread
from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from voxscreen.app.context import Parts
from voxscreen.app.middleware import allow_body
from voxscreen.errors import BadInput
from voxscreen.store.errors import TooLarge
from voxscreen.store.vault import Spool
from voxscreen.visit import MAX_TEXT

_MAX_BYTES = {"text": 4 * MAX_TEXT, "table": 2 * 2**20}
_FILE_NAME = re.compile(rb".*\.[A-Za-z]{3,4}")


@dataclass(frozen=True)
class FormField:
    """Describes a field to the parser and to OpenAPI alike."""

    kind: Literal["text", "table", "recording"]
    description: str
    required: bool = False
    many: bool = False
    choices: tuple[str, ...] = ()

    def schema(self) -> dict[str, Any]:
        one: dict[str, Any] = {"type": "string"}
        if self.kind != "text":
            one |= {"format": "binary"}
        else:
            one |= {"enum": self.choices} if self.choices else {"maxLength": MAX_TEXT}
        return ({"type": "array", "items": one, "minItems": 1} if self.many else one) | {
            "description": self.description
        }


def describe(fields: Mapping[str, FormField]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads these fields."""
    schema = {
        "type": "object",
        "properties": {name: spec.schema() for name, spec in fields.items()},
        "required": [name for name, spec in fields.items() if spec.required],
        "additionalProperties": False,
    }
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


@dataclass
class Form:
    """A field that was left empty, as a browser sends one, is absent."""

    texts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, bytes] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=dict)
    hashes: dict[str, "hashlib._Hash"] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        """The same for the same values, whatever the boundary, file names and order of fields."""
        digests = sorted((name, hashed.hexdigest()) for name, hashed in self.hashes.items())
        return hashlib.sha256(repr(digests).encode()).hexdigest()

    def add_recording(self, name: str, blocks: Iterable[bytes], spool: Spool) -> None:
        """As if it had come in the form."""
        hashed = self.hashes.setdefault(name, hashlib.sha256())
        spool.begin(name)
        for block in blocks:
            hashed.update(block)
            spool.write(block)
        hashed.update(spool.layout.parts[-1].size.to_bytes(8))


async def read_form(request: Request, service: Parts, fields: Mapping[str, FormField], spool: Spool) -> Form:
    settings = service.store.settings
    allow_body(request, settings.max_upload_bytes)
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise HTTPException(415, "Send multipart/form-data, as `curl -F audio=@FILE` does.")
    reader = _Reader(fields, spool, settings.max_files)
    try:
        parser = MultipartParser(options[b"boundary"], reader.callbacks())
        async for chunk in request.stream():
            await to_thread.run_sync(parser.write, chunk, limiter=service.parsing)
    except FormParserError:
        raise HTTPException(400, "The body is not well-formed multipart/form-data.") from None
    return reader.form()


class _Reader:
    """Receives the parser's events."""

    def __init__(self, fields: Mapping[str, FormField], spool: Spool, max_files: int) -> None:
        self._fields = fields
        self._spool = spool
        self._max_files = max_files
        self._header = [bytearray(), bytearray()]
        self._options: dict[bytes, bytes] = {}
        self._name = ""
        self._size = 0
        self._is_text = True
        self._counts: Counter[str] = Counter()
        self._values: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._hashes: defaultdict[str, Any] = defaultdict(hashlib.sha256)
        self._lists: defaultdict[str, list[str]] = defaultdict(list)
        self._complete = False

    def callbacks(self) -> Any:
        return {
            "on_part_begin": self._options.clear,
            "on_header_field": lambda data, start, end: self._header[0].extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._header[1].extend(data[start:end]),
            "on_header_end": self._end_header,
            "on_headers_finished": self._begin_part,
            "on_part_data": lambda data, start, end: self._add(data[start:end]),
            "on_part_end": self._end_part,
            "on_end": self._end,
        }

    def form(self) -> Form:
        if not self._complete:
            raise HTTPException(400, "The body ends before its closing boundary, so the upload is incomplete.")
        form = Form(lists=dict(self._lists), hashes=dict(self._hashes))
        for name, value in self._values.items():
            if self._fields[name].kind == "table":
                form.tables[name] = bytes(value)
            elif text := _text(name, self._fields[name], value):
                form.texts[name] = text
        for name, spec in self._fields.items():
            if spec.required and not (name in form.texts or name in form.tables or self._spool.layout.named(name)):
                raise BadInput(f"`{name}` is missing. {spec.description}")
        return form

    def _end_header(self) -> None:
        name, value = self._header
        if name.lower() == b"content-disposition":
            self._options.update(parse_options_header(bytes(value))[1])
        self._header = [bytearray(), bytearray()]

    def _begin_part(self) -> None:
        name = self._name = self._options.get(b"name", b"").decode(errors="replace")
        # Ignoring a misspelt field could score the wrong person's speech.
        if name not in self._fields:
            raise BadInput(f"The field {name[:40]!r} is unknown. The fields are: {', '.join(self._fields)}.")
        self._counts[name] += 1
        if self._counts[name] > 1 and not self._fields[name].many:
            raise BadInput(f"`{name}` was sent twice.")
        if self._counts[name] > self._max_files:
            raise TooLarge(
                f"An upload may have at most {self._max_files} `{name}` files.", "too_many_files", files=self._max_files
            )
        self._size = 0
        self._is_text = not self._options.get(b"filename")
        if not self._is_text:  # a file was chosen, so it counts even if it is empty
            self._open_value()

    def _open_value(self) -> None:
        if self._fields[self._name].kind == "recording":
            self._spool.begin(self._name)
        else:
            self._values[self._name] = bytearray()

    def _add(self, data: bytes) -> None:
        if not data:
            return
        kind = self._fields[self._name].kind
        if self._is_text and not self._size:
            self._open_value()
        self._size += len(data)
        self._hashes[self._name].update(data)
        if kind == "recording":
            self._spool.write(data)
        elif self._size > _MAX_BYTES[kind]:
            raise TooLarge(
                f"`{self._name}` is larger than the limit of {_MAX_BYTES[kind]:,} bytes.", f"large_{self._name}"
            )
        else:
            self._values[self._name] += data

    def _end_part(self) -> None:
        name, kind = self._name, self._fields[self._name].kind
        is_short = self._is_text and 0 < self._size <= _MAX_BYTES["text"]
        if is_short and (kind == "recording" or (kind == "table" and _FILE_NAME.fullmatch(self._values[name]))):
            raise BadInput(f"`{name}` holds a line of text, not a file. With curl, write -F {name}=@FILE.")
        if self._size:
            self._hashes[name].update(self._size.to_bytes(8))
            if kind == "text" and self._fields[name].many:
                self._lists[name].append(_text(name, self._fields[name], self._values.pop(name)))

    def _end(self) -> None:
        self._complete = True


def _text(name: str, spec: FormField, value: bytearray) -> str:
    try:
        text = value.decode().strip()
    except UnicodeDecodeError:
        raise BadInput(f"`{name}` is not UTF-8 text.") from None
    if len(text) > MAX_TEXT:
        raise BadInput(f"`{name}` is longer than {MAX_TEXT} characters.")
    if text and spec.choices and text not in spec.choices:
        raise BadInput(f"`{name}` must be one of: {', '.join(spec.choices)}.")
    return text
