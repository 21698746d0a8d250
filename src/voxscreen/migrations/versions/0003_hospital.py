"""Resumable uploads, references that differ in case, single sign-on, several clinics a user, and more retention.

`store.backfill` then fills in what needs the master key.
"""

from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Integer,
    LargeBinary,
    String,
    Uuid,
    false,
    true,
)

revision = "0003"
down_revision = "0002"


def _required(name: str, *definition: Any) -> Column[Any]:
    return Column(name, *definition, nullable=False)


def _index(name: str, *columns: str, unique: bool = False) -> None:
    op.create_index(f"ix_{name}_{'_'.join(columns)}", name, columns, unique=unique)


def _keyed() -> list[Column[Any]]:
    return [
        Column("id", Uuid, primary_key=True),
        _required("created_at", DateTime),
        _required("master_key_id", String),
        _required("sealed_key", LargeBinary),
    ]


def upgrade() -> None:
    op.add_column("screenings", Column("folded_digest", LargeBinary))
    _index("screenings", "clinic_id", "folded_digest")
    op.add_column("screenings", Column("has_transcript", Boolean, nullable=False, server_default=true()))
    _index("screenings", "has_transcript", "consented", "created_at")
    _index("screenings", "consented", "created_at")
    op.add_column("clinics", Column("patient_system", String))
    op.add_column("clinics", Column("encounter_system", String))
    op.add_column("clinics", Column("removed", Boolean, nullable=False, server_default=false()))
    op.add_column("audit", Column("on_behalf_of", String))
    _index("audit", "actor", "id")
    with op.batch_alter_table("deliveries") as batch:
        batch.drop_constraint("fk_deliveries_screening_id", type_="foreignkey")
    _change_users()
    _create_uploads()


def _change_users() -> None:
    op.create_table(
        "memberships",
        Column("user_id", Uuid, ForeignKey("users.id"), primary_key=True),
        Column("clinic_id", Uuid, ForeignKey("clinics.id"), primary_key=True),
        _required("role", String),
    )
    op.execute("INSERT INTO memberships (user_id, clinic_id, role) SELECT id, clinic_id, role FROM users")
    op.add_column("sessions", Column("clinic_id", Uuid))
    op.execute("UPDATE sessions SET clinic_id = (SELECT clinic_id FROM users WHERE users.id = sessions.user_id)")
    op.add_column("users", Column("subject", String))
    op.add_column("users", Column("disabled", Boolean, nullable=False, server_default=false()))
    op.execute("UPDATE users SET disabled = password_hash IS NULL")
    with op.batch_alter_table("users") as batch:
        batch.drop_column("clinic_id")
        batch.drop_column("role")
        batch.create_unique_constraint("uq_users_subject", ["subject"])


def _create_uploads() -> None:
    op.create_table(
        "uploads",
        *_keyed(),
        _required("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("actor", String),
        Column("patient_digest", LargeBinary),
        _required("details", LargeBinary),
        Column("length", BigInteger),
        _required("received", BigInteger),
        _required("chunks", Integer),
        _required("written_at", DateTime),
    )
    _index("uploads", "clinic_id")
    op.create_table(
        "chunks",
        *_keyed(),
        _required("upload_id", Uuid, ForeignKey("uploads.id")),
        _required("start", BigInteger),
        _required("size", BigInteger),
    )
    _index("chunks", "upload_id", "start", unique=True)
