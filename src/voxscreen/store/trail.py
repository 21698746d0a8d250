"""Reads the audit trail, and names what its entries are about."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, or_, select

from voxscreen.store import clinicians, screenings
from voxscreen.store.audit import USER_PREFIX, Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged, KeyUnavailable
from voxscreen.store.tables import ApiKey, AuditEntry, Clinic, Screening, StoredBundle, User, first_id

_NAMES: dict[str, Any] = {"key": ApiKey.handle, "user": User.name, "bundle": StoredBundle.name, "clinic": Clinic.name}
_KINDS = {name: name for name in (*_NAMES, "voice", "webhook", "upload")}
_KINDS |= dict.fromkeys(("password", "signed", "role"), "user")
_PAGE = 1000


class Entry(BaseModel, from_attributes=True):
    """Who did what, and when."""

    id: UUID
    created_at: datetime
    clinic_id: UUID | None
    actor: str = Field(
        description="A key's first 12 characters, `user:` and a name, `cli:` and a system user, or `retention`."
    )
    on_behalf_of: str | None = Field(default=None, description="The clinician for whom a portal said that it acted.")
    action: str
    subject: UUID | None
    subject_kind: str | None = Field(default=None, description="screening, upload, key, user, voice, bundle and so on.")
    subject_name: str | None = Field(
        default=None, description="As commands take it. A screening goes by its id, so that no patient is named."
    )


@dataclass(frozen=True)
class Wanted:
    """An entry must pass every filter that is given."""

    clinic_ids: Sequence[UUID | None] | None = None
    """None among them stands for the installation itself."""
    subject: UUID | None = None
    patient_ref: str | None = None
    actor: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def page(tx: Transaction, wanted: Wanted, *, before: UUID | None = None, limit: int) -> list[Entry]:
    """Newest first."""
    query = select(AuditEntry).where(*_passing(tx, wanted), *([AuditEntry.id < before] if before else []))
    entries = list(map(Entry.model_validate, tx.scalars(query.order_by(AuditEntry.id.desc()).limit(limit))))
    about = [entry for entry in entries if entry.subject]
    for entry in about:
        entry.subject_kind = _KINDS.get(entry.action.partition("_")[0], "screening")
    for kind in {entry.subject_kind for entry in about}:
        own = [entry for entry in about if entry.subject_kind == kind]
        names = _names(tx, kind, {entry.subject for entry in own if entry.subject})
        for entry in own:
            entry.subject_name = names.get(entry.subject)
    return entries


def whole(tx: Transaction, wanted: Wanted) -> Iterator[Entry]:
    before = None
    while entries := page(tx, wanted, before=before, limit=_PAGE):
        yield from entries
        before = entries[-1].id


def _names(tx: Transaction, kind: str | None, ids: set[UUID]) -> dict[UUID | None, str]:
    if kind in _NAMES:
        table = _NAMES[kind].class_
        return dict(tx.execute(select(table.id, _NAMES[kind]).where(table.id.in_(ids))).all())
    names: dict[UUID | None, str] = {}
    for each in ids if kind == "voice" else ():
        with suppress(Damaged, KeyUnavailable):
            names |= {each: voice.name} if (voice := clinicians.voice_of(tx, each)) else {}
    return names


def _passing(tx: Transaction, wanted: Wanted) -> Iterator[ColumnElement[bool]]:
    if wanted.clinic_ids is not None:
        yield or_(*(AuditEntry.clinic_id == each for each in wanted.clinic_ids))
    if wanted.subject:
        yield AuditEntry.subject == wanted.subject
    if wanted.patient_ref is not None:
        yield AuditEntry.subject.in_(_screenings_of(tx, wanted.patient_ref, wanted.clinic_ids))
    if name := (wanted.actor or "").strip():
        user = USER_PREFIX + name.casefold().removeprefix(USER_PREFIX)
        yield AuditEntry.actor.in_([name, user]) | (AuditEntry.on_behalf_of == name)
    if wanted.since:
        yield AuditEntry.id >= first_id(wanted.since)
    if wanted.until:
        yield AuditEntry.id < first_id(wanted.until)


def _screenings_of(tx: Transaction, patient_ref: str, clinic_ids: Sequence[UUID | None] | None) -> list[UUID]:
    found: list[UUID] = []
    for clinic_id in filter(None, clinic_ids or tx.scalars(select(Clinic.id)).all()):
        found += tx.scalars(
            screenings.of_patient(tx, Actor("", clinic_id), patient_ref).with_only_columns(Screening.id)
        )
    return found
