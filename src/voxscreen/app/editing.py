"""Lets a change to a screening depend on what its author last saw, with `ETag` and `If-Match`."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Header, HTTPException, Response

from voxscreen.app.context import AsClinician, Service
from voxscreen.store import screenings
from voxscreen.store.database import Transaction
from voxscreen.store.tables import Screening


def etag_of(row: Screening) -> str:
    """It changes with the result, the facts and the follow-up. Those are hashed sealed, so it tells nothing of them."""
    parts = (row.submission, row.followup or b"", str(row.finished_at).encode())
    return f'"{hashlib.sha256(b"".join(parts)).hexdigest()[:32]}"'


@dataclass
class _Edit:
    screening_id: UUID
    service: Service
    actor: AsClinician
    response: Response
    if_match: Annotated[
        str | None, Header(description="The screening's `ETag`. If it has changed since, the answer is 412.")
    ] = None

    def check(self, tx: Transaction) -> None:
        if self.if_match is not None:
            # A proxy that compresses an answer marks its tag as weak.
            seen = {tag.strip().removeprefix("W/") for tag in self.if_match.split(",")}
            if not seen & {"*", etag_of(screenings.get(tx, self.actor, self.screening_id, lock=True))}:
                raise HTTPException(412, "The screening has changed since you read it. Read it again first.")

    def remove(self, change: Callable[[Transaction], None]) -> None:
        """See `Store.remove`."""

        def checked(tx: Transaction) -> None:
            self.check(tx)
            change(tx)
            tx.flush()
            if row := tx.get(Screening, self.screening_id):
                self.response.headers["ETag"] = etag_of(row)

        self.service.store.remove(checked)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self.service.store.write() as tx:
            self.check(tx)
            yield tx
            self.response.headers["ETag"] = etag_of(screenings.get(tx, self.actor, self.screening_id))


Edit = Annotated[_Edit, Depends()]
