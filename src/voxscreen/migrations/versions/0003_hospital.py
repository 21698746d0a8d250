"""Resumable uploads, and references that differ only in case or spacing.

`store.backfill` then fills in what needs the master key.
"""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, ForeignKey, Integer, LargeBinary, String, Uuid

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
    _create_uploads()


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
