"""Keyed hashes, by which a clinic's rows are found without storing the text that names them."""

import unicodedata

from voxscreen.store.accounts import clinic_of
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.tables import as_seen


def exact(tx: Transaction, actor: Actor, kind: str, text: str | None) -> bytes | None:
    if text is None:
        return None
    return tx.key_of(clinic_of(tx, actor)).digest(f"{kind} {unicodedata.normalize('NFC', text.strip())}")


def patient(tx: Transaction, actor: Actor, reference: str | None) -> bytes | None:
    return exact(tx, actor, "patient", reference)


def folded(tx: Transaction, actor: Actor, reference: str | None) -> bytes | None:
    """The same for references that differ only in letter case or spacing."""
    return exact(tx, actor, "folded", reference and "".join(as_seen(reference).casefold().split()))
