"""The tables. A change here needs a migration; whatever tells of a patient goes in a sealed column."""

import secrets
from datetime import UTC, date, datetime, timedelta
from typing import Any, ClassVar, Literal
from uuid import UUID

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    String,
    TypeDecorator,
    false,
    true,
)
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from voxscreen.choices import Role
from voxscreen.result import Outcome
from voxscreen.store import clock

Status = Literal["queued", "running", "needs_input", "done", "failed"]

UNFINISHED: tuple[Status, ...] = ("queued", "running")
NO_MODEL = "none"
_SEALED = {"sealed": True}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _now(context: DefaultExecutionContext) -> datetime:
    return clock.now(context.root_connection)


def first_id(moment: datetime) -> UUID:
    """The lowest id made at `moment` or later. Ids are version 7 UUIDs, which sort by time, to the microsecond."""
    ms, us = divmod(max(moment - _EPOCH, timedelta()) // timedelta(microseconds=1), 1000)
    return UUID(int=ms << 80 | 7 << 76 | us * 4096 // 1000 << 64 | 2 << 62)


def new_id(moment: datetime | None = None) -> UUID:
    """Where rows are listed or filtered by their ids, give the database's time."""
    return UUID(int=first_id(moment or datetime.now(UTC)).int | secrets.randbits(62))


class UtcDateTime(TypeDecorator[datetime]):
    """Aware in Python and plain UTC in the database, since SQLite keeps no zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {datetime: UtcDateTime, float: Double, Literal: String}


class Record(Base):
    """A row with an id and a time."""

    __abstract__ = True
    id: Mapped[UUID] = mapped_column(primary_key=True, default=lambda context: new_id(_now(context)), sort_order=-1)
    created_at: Mapped[datetime] = mapped_column(default=_now, sort_order=-1)


class Keyed(Record):
    """A row with a key of its own, for its sealed columns and its vault file. Deleting the row destroys the key."""

    __abstract__ = True
    master_key_id: Mapped[str]
    sealed_key: Mapped[bytes]

    @property
    def file_name(self) -> str:
        return f"{self.__tablename__}-{self.id}"

    @classmethod
    def sealed_columns(cls) -> list[str]:
        return [column.name for column in cls.__table__.columns if column.info == _SEALED]


class Installation(Record):
    """The one row that describes this database."""

    __tablename__ = "installation"
    master_key_id: Mapped[str]
    vault_marked: Mapped[bool] = mapped_column(default=False)


class Clinic(Keyed):
    __tablename__ = "clinics"
    name: Mapped[str] = mapped_column(unique=True)
    served_at: Mapped[datetime] = mapped_column(default=_EPOCH)
    prevalence: Mapped[float | None]  # of depression among the patients whom it screens
    language: Mapped[str | None]
    patient_system: Mapped[str | None]  # of its identifiers in FHIR
    encounter_system: Mapped[str | None]
    removed: Mapped[bool] = mapped_column(default=False, server_default=false())  # its audit trail still refers to it


class ApiKey(Record):
    __tablename__ = "api_keys"
    clinic_id: Mapped[UUID] = mapped_column(ForeignKey("clinics.id"))
    handle: Mapped[str] = mapped_column(unique=True)  # the key's first characters, which are no secret
    digest: Mapped[bytes] = mapped_column(unique=True)
    label: Mapped[str]
    role: Mapped[Role]
    revoked_at: Mapped[datetime | None]


class User(Record):
    __tablename__ = "users"
    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str | None]
    subject: Mapped[str | None] = mapped_column(unique=True)  # with single sign-on: the issuer, and its id for them
    disabled: Mapped[bool] = mapped_column(default=False, server_default=false())


class Membership(Base):
    __tablename__ = "memberships"
    user_id: Mapped[UUID] = mapped_column(ForeignKey("users.id"), primary_key=True)
    clinic_id: Mapped[UUID] = mapped_column(ForeignKey("clinics.id"), primary_key=True)
    role: Mapped[Role]


class BrowserSession(Record):
    __tablename__ = "sessions"
    user_id: Mapped[UUID] = mapped_column(ForeignKey("users.id"))
    clinic_id: Mapped[UUID | None]  # of those of the user, the one that they are working in
    digest: Mapped[bytes] = mapped_column(unique=True)
    used_at: Mapped[datetime] = mapped_column(default=_now)


class PasswordAttempt(Record):
    """One that failed, or is still being checked."""

    __tablename__ = "password_attempts"
    name_digest: Mapped[bytes] = mapped_column(index=True)


class Clinician(Keyed):
    """An enrolled voice."""

    __tablename__ = "clinicians"
    clinic_id: Mapped[UUID] = mapped_column(ForeignKey("clinics.id"), index=True)
    enrolment: Mapped[bytes] = mapped_column(info=_SEALED)


class Screening(Keyed):
    __tablename__ = "screenings"
    __table_args__ = (
        Index(None, "clinic_id", "id"),
        Index(None, "clinic_id", "status", "id"),
        Index(None, "clinic_id", "outcome", "id"),
        Index(None, "clinic_id", "patient_digest", "id"),
        Index(None, "clinic_id", "folded_digest"),
        Index(None, "clinic_id", "reviewed", "id"),
        Index(None, "clinic_id", "bundle", "id"),
        Index(None, "labelled", "clinic_id"),
        Index(None, "clinic_id", "idempotency_digest", unique=True),
        Index(None, "status", "due_at"),
        Index(None, "has_audio", "consented", "created_at"),
        Index(None, "has_transcript", "consented", "created_at"),
        Index(None, "consented", "created_at"),
    )
    clinic_id: Mapped[UUID] = mapped_column(ForeignKey("clinics.id"))
    patient_digest: Mapped[bytes | None]
    folded_digest: Mapped[bytes | None]  # of the reference without its letter case and spaces
    idempotency_digest: Mapped[bytes | None]
    submission: Mapped[bytes] = mapped_column(info=_SEALED)
    answer: Mapped[bytes | None] = mapped_column(info=_SEALED, deferred=True)
    has_audio: Mapped[bool] = mapped_column(default=True)
    has_transcript: Mapped[bool] = mapped_column(default=True, server_default=true())
    language: Mapped[str | None]  # the upload's, or else the clinic's at that time

    status: Mapped[Status] = mapped_column(default="queued")
    stage: Mapped[str | None]
    fraction: Mapped[float] = mapped_column(default=0)
    attempt: Mapped[int] = mapped_column(default=0)  # counts claims; only the latest may write
    failures: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime] = mapped_column(default=_now)  # queued: not to start before; running: the lease's end
    error: Mapped[str | None]
    outcome: Mapped[Outcome | None]
    bundle: Mapped[str | None]  # the id of the bundle that made the result
    forced: Mapped[bool] = mapped_column(default=False)  # no list may show such an outcome without saying so
    finished_at: Mapped[datetime | None]

    followup: Mapped[bytes | None] = mapped_column(info=_SEALED)  # the next three repeat what queries need of it
    reviewed: Mapped[bool | None]  # null until there is a result to review
    labelled: Mapped[bool] = mapped_column(default=False)  # it has a confirmation
    consented: Mapped[bool] = mapped_column(default=False)


class Upload(Keyed):
    """A resumable upload that has not become a screening yet."""

    __tablename__ = "uploads"
    clinic_id: Mapped[UUID] = mapped_column(ForeignKey("clinics.id"), index=True)
    actor: Mapped[str]
    patient_digest: Mapped[bytes | None]
    details: Mapped[bytes] = mapped_column(info=_SEALED)
    length: Mapped[int | None] = mapped_column(BigInteger)  # null until the client has declared it
    received: Mapped[int] = mapped_column(BigInteger, default=0)
    chunks: Mapped[int] = mapped_column(default=0)
    written_at: Mapped[datetime] = mapped_column(default=_now)


class Chunk(Keyed):
    """A stretch of an upload's bytes. It has a vault file of its own, since no file can be appended to."""

    __tablename__ = "chunks"
    __table_args__ = (Index(None, "upload_id", "start", unique=True),)
    upload_id: Mapped[UUID] = mapped_column(ForeignKey("uploads.id"))
    start: Mapped[int] = mapped_column(BigInteger)
    size: Mapped[int] = mapped_column(BigInteger)


class Score(Keyed):
    """What one bundle made of one screening. The columns in clear are what the weekly counts need."""

    __tablename__ = "scores"
    __table_args__ = (
        Index(None, "screening_id", "bundle", unique=True),
        Index(None, "week"),
        Index(None, "bundle", "clinic_id", "week"),
    )
    screening_id: Mapped[UUID] = mapped_column(ForeignKey("screenings.id", ondelete="CASCADE"))
    clinic_id: Mapped[UUID] = mapped_column(ForeignKey("clinics.id"))
    bundle: Mapped[str]  # its id, or NO_MODEL
    shown: Mapped[bool]  # whether this is the screening's result
    week: Mapped[date]  # the Monday of that week, in UTC
    outcome: Mapped[Outcome]
    reason: Mapped[str | None]
    unfamiliar: Mapped[bool]
    band: Mapped[int | None]  # the tenth in which the probability lies
    overridden: Mapped[bool | None]  # null until a finding has been reviewed
    finding: Mapped[bytes] = mapped_column(info=_SEALED)
    workings: Mapped[bytes | None] = mapped_column(info=_SEALED, deferred=True)  # deleted with the recording


class ShadowJob(Record):
    """A score that a shadow bundle still owes."""

    __tablename__ = "shadow_jobs"
    __table_args__ = (Index(None, "screening_id", "bundle_id", unique=True),)
    screening_id: Mapped[UUID] = mapped_column(ForeignKey("screenings.id", ondelete="CASCADE"))
    bundle_id: Mapped[UUID] = mapped_column(ForeignKey("bundles.id"))
    attempt: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)  # a claim counts as one until it is handed back
    due_at: Mapped[datetime | None] = mapped_column(index=True)  # also the lease's end; null once it is given up


class SpentKey(Base):
    """The idempotency key of an erased screening from a spreadsheet, so that sending that again does not revive it."""

    __tablename__ = "spent_keys"
    digest: Mapped[bytes] = mapped_column(primary_key=True)


class Webhook(Keyed):
    __tablename__ = "webhooks"
    clinic_id: Mapped[UUID] = mapped_column(ForeignKey("clinics.id"), index=True)
    endpoint: Mapped[bytes] = mapped_column(info=_SEALED)
    tried_at: Mapped[datetime | None]
    error: Mapped[str | None]


class Delivery(Record):
    """An event that a webhook has not yet taken."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "webhook_id", "due_at"),)
    webhook_id: Mapped[UUID] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    screening_id: Mapped[UUID] = mapped_column(index=True)  # it may have been erased, which is an event too
    event: Mapped[str]
    failures: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime] = mapped_column(default=_now)


class StoredBundle(Keyed):
    __tablename__ = "bundles"
    name: Mapped[str] = mapped_column(unique=True)  # the id that results carry
    demo: Mapped[bool]
    alias: Mapped[str | None] = mapped_column(unique=True)  # the operator's name for it
    language: Mapped[str]
    outside: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)  # evaluations, under their corpus
    description: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)
    layout: Mapped[bytes] = mapped_column(info=_SEALED)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.alias})" if self.alias else self.name


class Assignment(Base):
    """A bundle was put to work. Of the active ones for one clinic and language, the latest holds."""

    __tablename__ = "assignments"
    number: Mapped[int] = mapped_column(primary_key=True)
    role: Mapped[Literal["active", "shadow"]]
    bundle_id: Mapped[UUID | None] = mapped_column(ForeignKey("bundles.id"))  # null where one was deactivated
    clinic_id: Mapped[UUID | None] = mapped_column(ForeignKey("clinics.id"))  # null for every clinic
    language: Mapped[str]
    forced: Mapped[bool] = mapped_column(default=False)  # against the record of the bundle


class LooseFile(Base):
    """A vault file that no row owns: not yet, or, once `keep_until` is null, no longer."""

    __tablename__ = "loose_files"
    name: Mapped[str] = mapped_column(primary_key=True)
    keep_until: Mapped[datetime | None]


class AuditEntry(Record):
    """Triggers refuse to change or delete one."""

    __tablename__ = "audit"
    __table_args__ = (Index(None, "clinic_id", "id"), Index(None, "subject"), Index(None, "actor", "id"))
    clinic_id: Mapped[UUID | None] = mapped_column(ForeignKey("clinics.id"))
    actor: Mapped[str]
    on_behalf_of: Mapped[str | None]
    action: Mapped[str]
    subject: Mapped[UUID | None]


class Heartbeat(Base):
    __tablename__ = "heartbeats"
    worker_id: Mapped[UUID] = mapped_column(primary_key=True)
    host: Mapped[str]
    alive_until: Mapped[datetime]
    bundle: Mapped[str | None]  # null until its models have run
    problem: Mapped[str | None]


class Tally(Base):
    """A running total that all workers add to, and that erasing a screening does not lower."""

    __tablename__ = "tallies"
    name: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]


KEYED_TABLES = Keyed.__subclasses__()
