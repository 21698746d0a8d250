"""Languages, a bundle for each of them, shadow bundles, and a table of every bundle's scores.

`store.backfill` then gives each earlier result its score, which needs the master key.
"""

from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Date,
    DateTime,
    ForeignKey,
    Integer,
    LargeBinary,
    String,
    Uuid,
    column,
    table,
)

revision = "0002"
down_revision = "0001"


def _required(name: str, *definition: Any) -> Column[Any]:
    return Column(name, *definition, nullable=False)


def _index(name: str, *columns: str, unique: bool = False) -> None:
    op.create_index(f"ix_{name}_{'_'.join(columns)}", name, columns, unique=unique)


def upgrade() -> None:
    op.add_column("clinics", Column("language", String))
    _change_bundles()
    _change_screenings()
    _create_scores()


def _change_bundles() -> None:
    for added in (Column("alias", String), Column("language", String), Column("outside", JSON)):
        op.add_column("bundles", added)
    bundles = table("bundles", column("description", JSON), column("language"), column("outside", JSON))
    op.execute(bundles.update().values(language=bundles.c.description[("spec", "language")].as_string(), outside={}))
    with op.batch_alter_table("bundles") as batch:
        batch.drop_column("beats_chance")
        batch.alter_column("language", nullable=False)
        batch.alter_column("outside", nullable=False)
        batch.create_unique_constraint("uq_bundles_alias", ["alias"])
    op.create_table(
        "assignments",
        Column("number", Integer, primary_key=True),
        _required("role", String),
        Column("bundle_id", Uuid, ForeignKey("bundles.id")),
        Column("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("language", String),
        _required("forced", Boolean),
    )
    op.execute(
        "INSERT INTO assignments (role, bundle_id, language, forced) SELECT 'active', bundles.id, language, false "
        "FROM bundles JOIN installation ON active_bundle_id = bundles.id"
    )
    with op.batch_alter_table("installation") as batch:
        batch.drop_column("active_bundle_id")


def _change_screenings() -> None:
    for added in (Column("language", String), Column("bundle", String), Column("labelled", Boolean)):
        op.add_column("screenings", added)
    op.execute("UPDATE screenings SET labelled = confirmed_bundle IS NOT NULL")
    op.drop_index("ix_screenings_clinic_id_confirmed_bundle")
    with op.batch_alter_table("screenings") as batch:
        batch.drop_column("confirmed_bundle")
        batch.alter_column("labelled", nullable=False)
    _index("screenings", "clinic_id", "bundle", "id")
    _index("screenings", "labelled", "clinic_id")
    op.create_table("spent_keys", Column("digest", LargeBinary, primary_key=True))


def _create_scores() -> None:
    def of_a_screening() -> list[Column[Any]]:
        owner = _required("screening_id", Uuid, ForeignKey("screenings.id", ondelete="CASCADE"))
        return [Column("id", Uuid, primary_key=True), _required("created_at", DateTime), owner]

    op.create_table(
        "scores",
        *of_a_screening(),
        _required("master_key_id", String),
        _required("sealed_key", LargeBinary),
        _required("clinic_id", Uuid, ForeignKey("clinics.id")),
        _required("bundle", String),
        _required("shown", Boolean),
        _required("week", Date),
        _required("outcome", String),
        Column("reason", String),
        _required("unfamiliar", Boolean),
        Column("band", Integer),
        Column("overridden", Boolean),
        _required("finding", LargeBinary),
        Column("workings", LargeBinary),
    )
    _index("scores", "screening_id", "bundle", unique=True)
    _index("scores", "week")
    _index("scores", "bundle", "clinic_id", "week")
    op.create_table(
        "shadow_jobs",
        *of_a_screening(),
        _required("bundle_id", Uuid, ForeignKey("bundles.id")),
        _required("attempt", Integer),
        _required("failures", Integer),
        Column("due_at", DateTime),
    )
    _index("shadow_jobs", "screening_id", "bundle_id", unique=True)
    _index("shadow_jobs", "due_at")
