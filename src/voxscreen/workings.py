"""What one bundle leaves for the next, of one recording. The service keeps it sealed, as long as the recording."""

from pydantic import BaseModel, Field

from voxscreen.result import Span


class Heard(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """Whisper's answer for one piece of speech."""

    text: str
    languages: dict[str, float]
    states: bytes
    complete: bool


class Workings(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """A screening reads `heard`, and fills in every field. A new field needs a default."""

    marks: list[str] = Field(default=[], description="Of the recording's files, as a bundle remembers its own.")
    turns: list[Span] | None = Field(default=None, description="The patient's, not rounded.")
    heard: dict[str, Heard] = Field(
        default={}, description="Under a digest of the piece and of how it was transcribed."
    )
    moments: dict[str, bytes] = Field(
        default={}, description="Of the pooled features, for refitting the familiar range."
    )
    drowned: float = 0
