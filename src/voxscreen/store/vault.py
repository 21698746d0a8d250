"""The vault's file format: an upload's parts end to end, in blocks sealed one by one so that a reader can seek.

A block's context is its number, and every file has its own key and a sealed `Layout`. So blocks cannot be swapped,
moved between files or dropped unnoticed.
"""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, cast

from pydantic import BaseModel

from voxscreen.errors import VoxscreenError
from voxscreen.store.blobs import Blob, Blobs, writing_to
from voxscreen.store.crypto import Key
from voxscreen.store.errors import Damaged

BLOCK = 2**18


class Part(BaseModel):
    """One of the files inside a vault file."""

    name: str
    start: int
    size: int = 0


class Layout(BaseModel):
    """What a vault file holds."""

    format: Literal[1] = 1
    parts: list[Part] = []

    def named(self, name: str) -> list[Part]:
        return [part for part in self.parts if part.name == name]


class Spool:
    """Encrypts parts as they arrive, into a nameless file that no crash can leave behind."""

    def __init__(self, folder: Path) -> None:
        self.key = Key.generate()
        self.layout = Layout()
        self._folder = folder
        with writing_to(folder):
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (see close)
        self._pending = bytearray()
        self._blocks = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(OSError):  # closing flushes, and on a full disk fails once more
            self._file.close()

    def begin(self, name: str) -> None:
        self.layout.parts.append(Part(name=name, start=self._blocks * BLOCK + len(self._pending)))

    def write(self, data: bytes) -> None:
        self.layout.parts[-1].size += len(data)
        self._pending += data
        while len(self._pending) >= BLOCK:
            self._seal_block()

    def finish(self) -> BinaryIO:
        """Return the ciphertext, rewound."""
        self._seal_block()
        self._file.seek(0)
        return self._file

    def reader(self) -> "Reader":
        """After `finish`. Any number may read at once, and each keeps the file until it is closed."""
        return Reader(_Descriptor(os.dup(self._file.fileno())), self.key)

    def _seal_block(self) -> None:
        with writing_to(self._folder):
            self._file.write(self.key.seal(self._pending[:BLOCK], f"block {self._blocks}"))
            self._file.flush()
        del self._pending[:BLOCK]
        self._blocks += 1


@dataclass(frozen=True)
class VaultFile:
    """All that it takes to read a file from the vault."""

    name: str
    key: Key
    layout: Layout

    @contextmanager
    def open(self, blobs: Blobs) -> Iterator["Reader"]:
        """A failed read is raised again on leaving, in case a decoder took it for a flaw in the recording."""
        with closing(blobs.open(self.name)) as ciphertext:
            reader = Reader(ciphertext, self.key)
            try:
                yield reader
            finally:
                if reader.failure:
                    raise reader.failure

    def is_sound(self, blobs: Blobs, *, whole: bool = True) -> bool:
        """Whether every block decrypts, or without `whole` the last one."""
        size = sum(part.size for part in self.layout.parts)
        try:
            with self.open(blobs) as reader:
                for start in range(0, size + 1, BLOCK) if whole else [size]:
                    reader.read(start, 1)
        except Damaged:
            return False
        return True


class Reader:
    """Decrypts the blocks that are asked for, and holds one at a time."""

    def __init__(self, ciphertext: Blob, key: Key) -> None:
        self.failure: VoxscreenError | None = None
        self._ciphertext = ciphertext
        self._key = key
        self._number = -1
        self._block = b""

    def part(self, part: Part) -> BinaryIO:
        """Return `part` as a seekable file."""
        return cast(BinaryIO, io.BufferedReader(_PartFile(self, part)))

    def close(self) -> None:
        self._ciphertext.close()

    def read(self, start: int, size: int) -> bytes:
        """Return up to `size` bytes; fewer where a block ends."""
        number, offset = divmod(start, BLOCK)
        if number != self._number:
            try:
                sealed = self._ciphertext.read(number * _sealed_block_size(), _sealed_block_size())
                self._block, self._number = self._key.open(sealed, f"block {number}"), number
            except VoxscreenError as error:
                self.failure = error
                raise
        return self._block[offset : offset + size]


class _Descriptor:
    def __init__(self, number: int) -> None:
        self._file = io.FileIO(number)

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, start)

    def close(self) -> None:
        self._file.close()


@cache
def _sealed_block_size() -> int:
    return len(Key.generate().seal(bytes(BLOCK), ""))


class _PartFile(io.RawIOBase):
    def __init__(self, reader: Reader, part: Part) -> None:
        self._reader = reader
        self._part = part
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._part.size)[whence]
        if position < 0:
            raise OSError("negative position")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._part.size - self._position)
        data = self._reader.read(self._part.start + self._position, size) if size > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
