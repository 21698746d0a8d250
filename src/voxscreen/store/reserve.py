"""Space that is set aside beside an SQLite database, since even deleting a row takes some."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from voxscreen.store.errors import Unavailable

_BYTES = 16 * 2**20
_DISK_SHARE = 16  # a small disk gives one part in so many


class Reserve:
    """Without a folder, there is none."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / "reserve"

    def fill(self) -> None:
        """As far as there is room."""
        if self._path:
            with suppress(OSError), self._path.open("ab") as file:
                lacking, free = self._lacking_and_free(self._path)
                if (more := min(lacking, free)) > 0:
                    os.posix_fallocate(file.fileno(), file.tell(), more)

    def release(self) -> bool:
        """False if there was nothing to give."""
        if self._path:
            with suppress(OSError):
                size = self._path.stat().st_size
                os.truncate(self._path, 0)
                return size > 0
        return False

    def require(self) -> None:
        """Refuse to keep a new file in the space that the reserve is to get back."""
        if self._path and self._path.exists():
            lacking, free = self._lacking_and_free(self._path)
            if lacking > free:
                raise Unavailable(f"The disk of {self._path.parent} is full.")

    @staticmethod
    def _lacking_and_free(path: Path) -> tuple[int, int]:
        disk = shutil.disk_usage(path)
        return min(_BYTES, disk.total // _DISK_SHARE) - path.stat().st_size, disk.free
