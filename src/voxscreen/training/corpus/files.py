"""A corpus's files, which lie in folders or in zips."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from voxscreen.errors import BadInput

File = Path | zipfile.Path

_DAIC_SESSION = re.compile(r"\d{3}_P\.zip")
_LARGEST_TABLE = 2**28
_LARGEST_MEMBER = 2**33
_IN_MEMORY = 2**25


def list_files(path: Path) -> list[File]:
    """Of a folder or a zip. A session's zip stands for its members, unless it cannot be opened."""
    if not path.is_dir():
        return _members(path)
    found: list[File] = []
    for file in _walk(path):
        try:
            found += _members(file) if _DAIC_SESSION.fullmatch(file.name) else [file]
        except BadInput:
            found.append(file)
    return found


def read_file(file: File) -> bytes:
    """For tables, and other files that are read whole."""
    with _explained(file):
        _require_at_most(file, _LARGEST_TABLE)
        return file.read_bytes()


@contextmanager
def open_file(file: File) -> Iterator[BinaryIO]:
    """A member of a zip is unpacked, so that the decoder can seek in it. A large one goes to a file without a name."""
    with ExitStack() as stack:
        with _explained(file):
            opened = cast(BinaryIO, stack.enter_context(file.open("rb")))
            if isinstance(file, zipfile.Path):
                _require_at_most(file, _LARGEST_MEMBER)
                packed, opened = opened, cast(BinaryIO, stack.enter_context(SpooledTemporaryFile(_IN_MEMORY)))
                shutil.copyfileobj(packed, opened)
                opened.seek(0)
        yield opened


def _walk(folder: Path) -> Iterator[Path]:
    """Follows links, but enters no folder twice."""
    entered = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names))


def _members(path: Path) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} cannot be opened as a zip ({error}). Download it again.") from error
    root = zipfile.Path(archive)
    return [root / member.filename for member in archive.infolist() if not member.is_dir()]


def _require_at_most(file: File, limit: int) -> None:
    if (file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size) > limit:
        raise ValueError(f"it is over {limit // 2**20:,} MiB")


@contextmanager
def _explained(file: File) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, KeyError) as error:
        raise BadInput(f"{file} is missing.") from error
    except Exception as error:  # each of a zip's compressors has errors of its own
        raise BadInput(f"{file} cannot be read: {error}.") from error
