"""Which bundle answers for each clinic and language, and which ones score in its shadow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from uuid import UUID

from sqlalchemy import ColumnElement, delete, select

from voxscreen.store import audit, files
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict
from voxscreen.store.tables import Assignment, Installation, Score, Screening, ShadowJob, StoredBundle


@dataclass(frozen=True)
class Post:
    """A bundle at work, for one clinic or for all."""

    bundle: StoredBundle
    clinic_id: UUID | None
    forced: bool


class Rollout:
    """The assignments as they stand. There are few, so they are read whole."""

    def __init__(self, tx: Transaction) -> None:
        latest: dict[tuple[UUID | None, str], Post | None] = {}
        self.shadows: list[Post] = []
        for row, bundle in tx.execute(
            select(Assignment, StoredBundle).outerjoin(StoredBundle).order_by(Assignment.number)
        ):
            if row.role == "shadow":
                self.shadows.append(Post(bundle, row.clinic_id, row.forced))
            else:
                latest.pop((row.clinic_id, row.language), None)
                latest[row.clinic_id, row.language] = Post(bundle, row.clinic_id, row.forced) if bundle else None
        self.active = [post for post in reversed(latest.values()) if post]
        """The latest first."""

    def answering(self, clinic_id: UUID | None, language: str | None) -> Post | None:
        """A clinic's own comes before the installation's. Without a language, it is the one activated last."""
        fitting = [post for post in self.active if language in (None, post.bundle.language)]
        return next((post for scope in (clinic_id, None) for post in fitting if post.clinic_id == scope), None)

    def answering_for(self, clinic_id: UUID | None) -> list[Post]:
        """One for each language."""
        languages = sorted({post.bundle.language for post in self.active})
        return [post for language in languages if (post := self.answering(clinic_id, language))]

    def shadowing(self, clinic_id: UUID | None, language: str | None = None) -> list[StoredBundle]:
        posts = (post for post in self.shadows if post.clinic_id in (None, clinic_id))
        return list({post.bundle: None for post in posts if language in (None, post.bundle.language)})


def activate(tx: Transaction, actor: Actor, bundle: StoredBundle, clinic_id: UUID | None, *, forced: bool) -> None:
    """It stops being a shadow wherever it now answers."""
    _lock(tx)
    if (history := _history(tx, clinic_id, bundle.language)) and history[-1].bundle_id == bundle.id:
        tx.delete(history[-1])  # or a rollback would seem to do nothing
        tx.flush()
    tx.add(Assignment(role="active", bundle_id=bundle.id, clinic_id=clinic_id, language=bundle.language, forced=forced))
    _end_shadow(tx, bundle, clinic_id)
    audit.record(tx, replace(actor, clinic_id=clinic_id), "bundle_activated", bundle.id)


def deactivate(tx: Transaction, actor: Actor, bundle: StoredBundle, clinic_id: UUID | None) -> None:
    """Take it out of service and out of the shadow: for one clinic's own assignments, or everywhere."""
    _lock(tx)
    rollout = Rollout(tx)
    active, shadows = (
        [post for post in posts if post.bundle is bundle and clinic_id in (None, post.clinic_id)]
        for posts in (rollout.active, rollout.shadows)
    )
    if not (active or shadows):
        raise Conflict(
            f"The bundle {bundle.name} is neither active nor a shadow{' for that clinic alone' * bool(clinic_id)}."
        )
    tx.add_all(Assignment(role="active", clinic_id=post.clinic_id, language=bundle.language) for post in active)
    _end_shadow(tx, bundle, clinic_id)
    audit.record(tx, replace(actor, clinic_id=clinic_id), "bundle_deactivated", bundle.id)


def roll_back(tx: Transaction, actor: Actor, clinic_id: UUID | None, language: str | None) -> Assignment:
    """Undo the latest activation or deactivation among those that fit, and return it."""
    _lock(tx)
    query = select(Assignment).where(Assignment.role == "active", *_scope(clinic_id))
    latest = tx.scalar(
        query.where(*([Assignment.language == language] if language else [])).order_by(Assignment.number.desc())
    )
    if latest is None:
        raise Conflict("There is no activation to undo. `voxscreen models list` shows what is active.")
    tx.delete(latest)
    tx.flush()
    audit.record(tx, replace(actor, clinic_id=latest.clinic_id), "bundle_rolled_back", latest.bundle_id)
    return latest


def add_shadow(tx: Transaction, actor: Actor, bundle: StoredBundle, clinic_id: UUID | None) -> None:
    _lock(tx)
    if not any(post.bundle is bundle and post.clinic_id == clinic_id for post in Rollout(tx).shadows):
        tx.add(Assignment(role="shadow", bundle_id=bundle.id, clinic_id=clinic_id, language=bundle.language))
    audit.record(tx, replace(actor, clinic_id=clinic_id), "bundle_shadowed", bundle.id)


def remove(tx: Transaction, actor: Actor, bundle: StoredBundle) -> None:
    """Its shadow scores go with it. The results that it gave stay."""
    _lock(tx)
    rollout = Rollout(tx)
    if any(post.bundle is bundle for post in (*rollout.active, *rollout.shadows)):
        raise Conflict(f"The bundle {bundle.name} is at work. Run `voxscreen models deactivate {bundle.name}` first.")
    for table in (Assignment, ShadowJob):
        tx.execute(delete(table).where(table.bundle_id == bundle.id))
    tx.execute(delete(Score).where(Score.bundle == bundle.name, ~Score.shown))
    files.discard(tx, bundle)
    tx.delete(bundle)
    audit.record(tx, actor, "bundle_removed", bundle.id)


def _end_shadow(tx: Transaction, bundle: StoredBundle, clinic_id: UUID | None) -> None:
    tx.execute(
        delete(Assignment).where(Assignment.role == "shadow", Assignment.bundle_id == bundle.id, *_scope(clinic_id))
    )
    theirs = (
        [ShadowJob.screening_id.in_(select(Screening.id).where(Screening.clinic_id == clinic_id))] if clinic_id else []
    )
    tx.execute(delete(ShadowJob).where(ShadowJob.bundle_id == bundle.id, *theirs))


def _history(tx: Transaction, clinic_id: UUID | None, language: str) -> Sequence[Assignment]:
    own = (Assignment.role == "active", Assignment.clinic_id == clinic_id, Assignment.language == language)
    return tx.scalars(select(Assignment).where(*own).order_by(Assignment.number)).all()


def _scope(clinic_id: UUID | None) -> list[ColumnElement[bool]]:
    return [Assignment.clinic_id == clinic_id] if clinic_id else []


def _lock(tx: Transaction) -> None:
    """It waits for the answers that are being stored, and for other commands."""
    tx.execute(select(Installation).with_for_update())
