"""What a backup says of itself. It is written last, so a folder without it is no backup."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Literal, Self
from uuid import UUID

from pydantic import BaseModel, Field, ValidationError

from voxscreen.errors import BadInput
from voxscreen.store.errors import Damaged

NAME, DATABASE = "backup.json", "voxscreen.db"


class Manifest(BaseModel):
    format: Literal[1] = 1
    release: str
    installation: UUID
    taken_at: datetime
    source: str = Field(description="The database's URL without its password, where a newer audit trail may be.")
    last_entries: list[UUID] = Field(description="The latest of each clinic. A whole newer trail has them all.")
    master_keys: list[str]
    database_sha256: str
    screenings: int
    files: int
    damaged: list[str] = Field(description="The rows and files that were damaged already in the source.")

    @classmethod
    def read(cls, folder: Path) -> Self:
        """It also checks the database's file."""
        try:
            manifest, digest = cls.model_validate_json((folder / NAME).read_bytes()), digest_of(folder / DATABASE)
        except OSError as error:
            raise BadInput(f"{folder} is not a finished backup: {error.filename}: {error.strerror}.") from error
        except ValidationError:
            raise BadInput(f"{folder / NAME} is damaged, or from a later release.") from None
        if digest != manifest.database_sha256:
            raise Damaged(f"{folder / DATABASE} has been changed or cut short. Take another copy of the backup.")
        return manifest


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
