"""Puts screenings in a store without going through HTTP."""

from voxscreen.store import accounts, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.screenings import Submission
from voxscreen.store.tables import Screening
from voxscreen.store.vault import Spool


def member(store, clinic="clinic"):
    with store.write() as tx:
        return Actor("test", accounts.ensure_clinic(tx, clinic).id)


def enqueue(store, clinic="clinic", audio=b"audio", **submission):
    with Spool(store.settings.data_dir) as spool:
        spool.begin("audio")
        spool.write(audio)
        submitted = Submission(layout=spool.layout, fingerprint="", **submission)
        return screenings.create(store, member(store, clinic), submitted, spool, None)


def row_of(store, screening_id):
    with store.read() as tx:
        return tx.get(Screening, screening_id)


def spoil(store, screening_id, column="sealed_key"):
    with store.write() as tx:
        row = tx.get(Screening, screening_id)
        setattr(row, column, getattr(row, column) + b"!")


def recordings_in_vault(store):
    return {path.name.removeprefix("screenings-") for path in (store.settings.data_dir / "vault").glob("screenings-*")}


def bytes_on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
