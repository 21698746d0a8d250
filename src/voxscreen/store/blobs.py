"""Where the vault's bytes lie: in a folder or an S3 bucket. Neither sees anything but ciphertext."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

from voxscreen.settings import Settings
from voxscreen.store.errors import Damaged, Unavailable


class Blobs(Protocol):
    """Named files that are written once."""

    def put(self, name: str, source: BinaryIO) -> None:
        """Return only once the file would survive a power cut."""

    def open(self, name: str) -> BinaryIO:
        """Return the file, seekable."""

    def delete(self, name: str) -> None:
        """Remove the file if it is there."""


def open_blobs(settings: Settings) -> Blobs:
    return Bucket(settings) if settings.s3_bucket else Folder(settings.data_dir / "vault")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Report a full or read-only disk as `Unavailable`."""
    try:
        yield
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder}: {error.strerror}.") from error


def scratch_file(folder: Path) -> BinaryIO:
    """A file with no name, which a crash cannot leave behind."""
    with writing_to(folder):
        return tempfile.TemporaryFile(dir=folder)


def _missing(name: str) -> Damaged:
    return Damaged(f"The vault has no file {name}. Restore it from a backup.")


class Folder:
    """Files that only their owner can read."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, name: str, source: BinaryIO) -> None:
        with writing_to(self._root):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with os.fdopen(os.open(self._root / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
            folder = os.open(self._root, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def open(self, name: str) -> BinaryIO:
        try:
            return (self._root / name).open("rb")
        except FileNotFoundError:
            raise _missing(name) from None
        except OSError as error:
            raise Unavailable(f"Cannot read {self._root}: {error.strerror}.") from error

    def delete(self, name: str) -> None:
        with writing_to(self._root):
            (self._root / name).unlink(missing_ok=True)


class Bucket:
    """Objects on an S3 server. One that is opened is first copied, still encrypted, to the data folder."""

    def __init__(self, settings: Settings) -> None:
        import boto3  # a quarter of a second that a local vault need not pay
        from botocore.config import Config

        assert settings.s3_access_key and settings.s3_secret_key
        self._bucket = settings.s3_bucket
        self._scratch = settings.data_dir
        self._client = boto3.Session(
            aws_access_key_id=settings.s3_access_key.get_secret_value(),
            aws_secret_access_key=settings.s3_secret_key.get_secret_value(),
            region_name=settings.s3_region,
        ).client(
            "s3",
            endpoint_url=settings.s3_endpoint_url,
            config=Config(connect_timeout=5, retries={"mode": "standard"}, defaults_mode="legacy"),
        )

    def put(self, name: str, source: BinaryIO) -> None:
        with self._translated(name):
            self._client.put_object(Bucket=self._bucket, Key=name, Body=source)

    def open(self, name: str) -> BinaryIO:
        with self._translated(name), self._client.get_object(Bucket=self._bucket, Key=name)["Body"] as body:
            copy = scratch_file(self._scratch)
            shutil.copyfileobj(body, copy)
            copy.seek(0)
            return copy

    def delete(self, name: str) -> None:
        with self._translated(name):
            self._client.delete_object(Bucket=self._bucket, Key=name)

    @contextmanager
    def _translated(self, name: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError
        from urllib3.exceptions import HTTPError

        try:
            yield
        except self._client.exceptions.NoSuchKey:
            raise _missing(name) from None
        except (BotoCoreError, ClientError, HTTPError, OSError) as error:
            raise Unavailable(f"The bucket {self._bucket} cannot be used: {error}") from error
