"""Finds the audit entries that were written after a backup: in its source, in a later backup, or in a file."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import SecretStr, ValidationError
from sqlalchemy import URL, inspect, make_url

from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.settings import Settings
from voxscreen.store.backup.manifest import DATABASE, Manifest
from voxscreen.store.backup.replay import ACTOR, REPEATS
from voxscreen.store.crypto import Keyring
from voxscreen.store.database import connect, transaction
from voxscreen.store.tables import AuditEntry
from voxscreen.store.trail import Entry, Wanted, whole

OVERLAP = timedelta(hours=1)  # an entry is stamped before its transaction commits


@dataclass(frozen=True)
class Trail:
    """One that has all that the backup has."""

    name: str
    recent: list[Entry]

    @property
    def end(self) -> datetime:
        return max(entry.created_at for entry in self.recent)


def newer_trails(manifest: Manifest, places: Sequence[str], settings: Settings) -> list[Trail]:
    """Those at `places`, and that of the backup's source if it can be read.

    An earlier restore may have become the installation, or may have been a drill. Only the operator knows which.
    """
    found = [_read(manifest, place, settings) for place in places] + _reachable(manifest, [manifest.source], settings)
    known = {entry.id for trail in found for entry in trail.recent}
    for other in [] if places else _reachable(manifest, _restored_into(manifest, settings), settings):
        if any(each.id not in known and each.action in REPEATS and each.actor != ACTOR for each in other.recent):
            raise BadInput(
                f"This installation was restored to {other.name}, where more has been erased or revoked since. If that "
                "one was in service, name it with --trail. If it was a drill, give --trail the one that was."
            )
    return found


def note_restore(manifest: Manifest, settings: Settings) -> None:
    """Beside the master key, which is the one thing that every restore of the installation has."""
    with suppress(OSError), _notes(manifest, settings).open("a", encoding="utf-8") as file:
        print(address_of(connect(settings).url), file=file)


def address_of(url: URL) -> str:
    """Without a password."""
    if url.get_backend_name() == "sqlite":
        url = url.set(database=str(Path(str(url.database)).resolve()))
    return url.set(query={}).render_as_string()


def _notes(manifest: Manifest, settings: Settings) -> Path:
    return settings.key_dir / f"{manifest.installation}.restores"


def _restored_into(manifest: Manifest, settings: Settings) -> list[str]:
    with suppress(OSError):
        return _notes(manifest, settings).read_text("utf-8").splitlines()
    return []


def _reachable(manifest: Manifest, addresses: Sequence[str], settings: Settings) -> list[Trail]:
    """Those in a file, or on the same server as the new database, whose password is then taken to hold."""
    target, found = connect(settings).url, []
    for url in map(make_url, addresses):
        with suppress(VoxscreenError):
            if url.get_backend_name() == "sqlite":
                found.append(_read(manifest, str(url.database), settings))
            elif (url.host, url.port) == (target.host, target.port):
                place = target.set(database=url.database).render_as_string(hide_password=False)
                found.append(_read(manifest, place, settings))
    return found


def _read(manifest: Manifest, place: str, settings: Settings) -> Trail:
    lacking, recent = set(manifest.last_entries), []
    for entry in _entries(place, settings):
        lacking.discard(entry.id)
        if entry.created_at > manifest.taken_at - OVERLAP:
            recent.append(entry)
    name = address_of(make_url(place)) if "://" in place else place
    if lacking:
        raise BadInput(
            f"The audit trail in {name} is another installation's, is older than the backup, or is not whole. "
            "`voxscreen audit --all` prints a whole one."
        )
    return Trail(name, recent)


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
                yield from whole(tx, Wanted())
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
