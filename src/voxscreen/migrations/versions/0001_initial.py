"""The first schema."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Double, ForeignKey, Integer, LargeBinary, String, Uuid
from sqlalchemy import UniqueConstraint as Unique

revision = "0001"
down_revision = None


def _required(name: str, *definition: Any) -> Column[Any]:
    return Column(name, *definition, nullable=False)


def _record() -> list[Column[Any]]:
    return [Column("id", Uuid, primary_key=True), _required("created_at", DateTime)]


def _keyed() -> list[Column[Any]]:
    return [*_record(), _required("master_key_id", String), _required("sealed_key", LargeBinary)]


def _index(table: str, *columns: str, unique: bool = False) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, columns, unique=unique)


def upgrade() -> None:
    _create_installation()
    _create_clinics()
    _create_users()
    _create_screenings()
    _create_webhooks()
    _create_audit()


def _create_installation() -> None:
    op.create_table(
        "bundles",
        *_keyed(),
        _required("name", String),
        _required("demo", Boolean),
        _required("beats_chance", Boolean),
        _required("description", JSON),
        _required("layout", LargeBinary),
        Unique("name"),
    )
    op.create_table(
        "installation",
        *_record(),
        _required("master_key_id", String),
        _required("vault_marked", Boolean),
        Column("active_bundle_id", Uuid, ForeignKey("bundles.id")),
    )
    op.create_table("loose_files", Column("name", String, primary_key=True), Column("keep_until", DateTime))
    op.create_table(
        "heartbeats",
        Column("worker_id", Uuid, primary_key=True),
        _required("host", String),
        _required("alive_until", DateTime),
        Column("bundle", String),
        Column("problem", String),
    )
    op.create_table(
        "tallies",
        Column("name", String, primary_key=True),
        Column("label", String, primary_key=True),
        _required("value", Double),
    )


def _create_clinics() -> None:
    op.create_table(
        "clinics",
        *_keyed(),
        _required("name", String),
        _required("served_at", DateTime),
        Column("prevalence", Double),
        Unique("name"),
    )
    op.create_table(
        "api_keys",
        *_record(),
        _required("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("handle", String),
        _required("digest", LargeBinary),
        _required("label", String),
        _required("role", String),
        Column("revoked_at", DateTime),
        Unique("handle"),
        Unique("digest"),
    )
    op.create_table(
        "clinicians",
        *_keyed(),
        _required("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("enrolment", LargeBinary),
    )
    _index("clinicians", "clinic_id")


def _create_users() -> None:
    op.create_table(
        "users",
        *_record(),
        _required("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("name", String),
        _required("role", String),
        Column("password_hash", String),
        Unique("name"),
    )
    op.create_table(
        "sessions",
        *_record(),
        _required("user_id", Uuid, ForeignKey("users.id")),
        _required("digest", LargeBinary),
        _required("used_at", DateTime),
        Unique("digest"),
    )
    op.create_table("password_attempts", *_record(), _required("name_digest", LargeBinary))
    _index("password_attempts", "name_digest")


def _create_screenings() -> None:
    op.create_table(
        "screenings",
        *_keyed(),
        _required("clinic_id", Uuid, ForeignKey("clinics.id")),
        Column("patient_digest", LargeBinary),
        Column("idempotency_digest", LargeBinary),
        _required("has_audio", Boolean),
        _required("status", String),
        Column("stage", String),
        _required("fraction", Double),
        _required("attempt", Integer),
        _required("failures", Integer),
        _required("due_at", DateTime),
        Column("error", String),
        Column("outcome", String),
        Column("finished_at", DateTime),
        Column("forced", Boolean, nullable=False),
        Column("reviewed", Boolean),
        Column("confirmed_bundle", String),
        _required("consented", Boolean),
        Column("followup", LargeBinary),
        _required("submission", LargeBinary),
        Column("answer", LargeBinary),
    )
    _index("screenings", "clinic_id", "id")
    for column in ("status", "outcome", "patient_digest", "reviewed"):
        _index("screenings", "clinic_id", column, "id")
    _index("screenings", "clinic_id", "confirmed_bundle")
    _index("screenings", "clinic_id", "idempotency_digest", unique=True)
    _index("screenings", "status", "due_at")
    _index("screenings", "has_audio", "consented", "created_at")


def _create_webhooks() -> None:
    op.create_table(
        "webhooks",
        *_keyed(),
        _required("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("endpoint", LargeBinary),
        Column("tried_at", DateTime),
        Column("error", String),
    )
    _index("webhooks", "clinic_id")
    op.create_table(
        "deliveries",
        *_record(),
        _required("webhook_id", Uuid, ForeignKey("webhooks.id", ondelete="CASCADE")),
        _required("screening_id", Uuid, ForeignKey("screenings.id", ondelete="CASCADE")),
        _required("event", String),
        _required("failures", Integer),
        _required("due_at", DateTime),
    )
    _index("deliveries", "webhook_id", "due_at")
    _index("deliveries", "screening_id")


def _create_audit() -> None:
    op.create_table(
        "audit",
        *_record(),
        Column("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("actor", String),
        _required("action", String),
        Column("subject", Uuid),
    )
    _index("audit", "clinic_id", "id")
    _index("audit", "subject")
    refusal = "'the audit trail is append-only'"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER audit_no_{change.lower()} BEFORE {change} ON audit "
                f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )
    else:
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$"
        )
        op.execute(
            "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
            "EXECUTE FUNCTION refuse_change()"
        )
