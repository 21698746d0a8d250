"""Where the vault's bytes lie: in a folder or an S3 bucket. Neither sees anything but ciphertext."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

from voxscreen.errors import BadInput
from voxscreen.settings import Settings
from voxscreen.store.errors import Damaged, Unavailable

_PROBE = "probe"


class Blob(Protocol):
    """An open file."""

    def read(self, start: int, size: int) -> bytes:
        """Return fewer than `size` bytes only where the file ends."""

    def close(self) -> None: ...


class Blobs(Protocol):
    """Named files that are written once."""

    def put(self, name: str, source: BinaryIO) -> None:
        """Return only once the file would survive a power cut."""

    def open(self, name: str) -> Blob:
        """Raises `Damaged` if the file is not there."""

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

    def open(self, name: str) -> Blob:
        return _File(self._root / name)

    def delete(self, name: str) -> None:
        with writing_to(self._root):
            (self._root / name).unlink(missing_ok=True)


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._translating_errors():
            self._file = path.open("rb")

    def read(self, start: int, size: int) -> bytes:
        with self._translating_errors():
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise _missing(self._path.name) from None
        except OSError as error:
            raise Unavailable(f"Cannot read {self._path.parent}: {error.strerror}.") from error


class Bucket:
    """Objects on an S3 server."""

    def __init__(self, settings: Settings) -> None:
        import boto3  # a quarter of a second that a local vault need not pay
        from botocore.config import Config

        self._bucket = settings.s3_bucket
        session = boto3.Session(
            aws_access_key_id=settings.s3_access_key.get_secret_value() if settings.s3_access_key else None,
            aws_secret_access_key=settings.s3_secret_key.get_secret_value() if settings.s3_secret_key else None,
            region_name=settings.s3_region,
        )
        # Another mode of defaults, if the environment named one, would ask the cloud's metadata service for its region.
        config = Config(connect_timeout=5, retries={"mode": "standard"}, defaults_mode="legacy")
        # Over HTTPS, boto3's own checksums come in a trailer, which several S3 servers refuse. Our cipher has its own.
        config = config.merge(
            Config(request_checksum_calculation="when_required", response_checksum_validation="when_required")
        )
        try:
            self._client = session.client("s3", endpoint_url=settings.s3_endpoint_url, config=config)
        except ValueError as error:
            raise BadInput(f"Check VOXSCREEN_S3_ENDPOINT_URL (https://...) and VOXSCREEN_S3_REGION. {error}") from error

    def put(self, name: str, source: BinaryIO) -> None:
        with self.translating_errors(name):
            self._client.put_object(Bucket=self._bucket, Key=name, Body=source)

    def open(self, name: str) -> Blob:
        return _Download(self, name)

    def delete(self, name: str) -> None:
        with self.translating_errors(name):
            self._client.delete_object(Bucket=self._bucket, Key=name)

    def stream(self, name: str, start: int) -> BinaryIO:
        """The object from `start` on."""
        with self.translating_errors(name):
            try:
                return self._client.get_object(Bucket=self._bucket, Key=name, Range=f"bytes={start}-")["Body"]
            except self._client.exceptions.ClientError as error:
                if (code := error.response["Error"]["Code"]) == "InvalidRange":
                    return io.BytesIO()
                if code == "AccessDenied" and self._may_read():  # without ListBucket, S3 says so of a missing key
                    raise _missing(name) from None
                raise

    def _may_read(self) -> bool:
        self.put(_PROBE, io.BytesIO(b"probe"))
        return self._client.get_object(Bucket=self._bucket, Key=_PROBE)["Body"].read() == b"probe"

    @contextmanager
    def translating_errors(self, name: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError
        from urllib3.exceptions import HTTPError

        try:
            yield
        except self._client.exceptions.NoSuchKey:
            raise _missing(name) from None
        except (BotoCoreError, ClientError, HTTPError, OSError) as error:
            raise Unavailable(f"The bucket {self._bucket} cannot be used: {error}") from error


class _Download:
    """Reads on from one request for as long as it can, and makes another after a jump."""

    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket = bucket
        self._name = name
        self._body = bucket.stream(name, 0)
        self._position = 0

    def read(self, start: int, size: int) -> bytes:
        if start != self._position:
            self._body.close()
            self._body = self._bucket.stream(self._name, start)
        data = b""
        with self._bucket.translating_errors(self._name):
            while len(data) < size and (more := self._body.read(size - len(data))):
                data += more
        self._position = start + len(data)
        return data

    def close(self) -> None:
        self._body.close()
