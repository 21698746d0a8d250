"""Finds the audit entries that were written after a backup: in its source, in a later backup, or in a file."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from pydantic import SecretStr, ValidationError
from sqlalchemy import URL, inspect, make_url, select

from voxscreen.errors import BadInput
from voxscreen.settings import Settings
from voxscreen.store.backup.manifest import DATABASE, Manifest
from voxscreen.store.crypto import Keyring
from voxscreen.store.database import connect, transaction
from voxscreen.store.tables import AuditEntry
from voxscreen.store.trail import Entry

OVERLAP = timedelta(hours=1)  # an entry is stamped before its transaction commits


def usual_place(manifest: Manifest, settings: Settings) -> str | None:
    """The backup's source, if it is a file or is on the same server as the new database."""
    source = make_url(manifest.source)
    if source.get_backend_name() == "sqlite":
        return source.database
    target = connect(settings).url
    if (source.host, source.port) != (target.host, target.port):
        return None
    return target.set(database=source.database).render_as_string(hide_password=False)


def entries_since(manifest: Manifest, place: str, settings: Settings) -> list[Entry]:
    """Raises `BadInput` unless the trail there is the whole of this installation's."""
    lacking, recent = set(manifest.last_entries), []
    for entry in _entries(place, settings):
        lacking.discard(entry.id)
        if entry.created_at > manifest.taken_at - OVERLAP:
            recent.append(entry)
    if lacking:
        raise BadInput(
            "That audit trail is another installation's, is older than the backup, or is not whole. "
            "`voxscreen audit --all` prints a whole one."
        )
    return recent


def _entries(place: str, settings: Settings) -> Iterator[Entry]:
    if "://" in place:
        return _in_database(place, settings)
    path = Path(place, DATABASE) if Path(place).is_dir() else Path(place)
    try:
        with path.open("rb") as file:
            is_sqlite = file.read(6) == b"SQLite"
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    url = URL.create("sqlite", database=str(path)).render_as_string()
    return _in_database(url, settings) if is_sqlite else _in_lines(path)


def _in_database(url: str, settings: Settings) -> Iterator[Entry]:
    engine = connect(settings.model_copy(update={"database_url": SecretStr(url)}))
    try:
        with transaction(engine.execution_options(unhurried=True), Keyring(settings.key_dir)) as tx:
            if inspect(tx.connection()).has_table(AuditEntry.__tablename__):
                rows = tx.execute(select(AuditEntry.__table__).execution_options(yield_per=1000))
                yield from map(Entry.model_validate, rows)
    finally:
        engine.dispose()


def _in_lines(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                if line.strip():
                    yield Entry.model_validate_json(line.removeprefix(BOM_UTF8))
            except ValidationError:
                raise BadInput(f"{path}, line {number}: this is not what `voxscreen audit --all` prints.") from None
