"""What a screening ends in. Times are seconds on the uploaded recording's clock."""

from typing import Literal

from pydantic import BaseModel, Field

from voxscreen.errors import VoxscreenError

Span = tuple[float, float]
"""Start and end, in seconds."""

Outcome = Literal["positive", "negative", "indeterminate", "unscorable", "demo_only", "collected"]
ReasonCode = Literal[
    "unreadable_audio",
    "no_audio_track",
    "damaged_audio",
    "too_long",
    "too_little_speech",
    "poor_quality",
    "narrow_band",
    "wrong_language",
    "several_speakers",
    "turns_mismatch",
]


class _Message(BaseModel):
    cause: str | None = Field(default=None, description="Tells apart the messages that share a code.")
    values: dict[str, str | float] = Field(default={}, description="The figures in the message, to word it anew.")


class Reason(_Message):
    """Why a recording cannot be scored."""

    code: ReasonCode
    message: str = Field(description="What was found, and what to do.")


class Caution(_Message):
    """A flaw that did not prevent a result, but that its reader should know of."""

    code: str
    message: str


class ScoredSegment(BaseModel):
    """One piece of the patient's joined turns. Others' turns between its start and end are not part of it."""

    start_s: float
    end_s: float
    logit: float
    transcript: str


class ModelRef(BaseModel):
    """The bundle that made a result."""

    id: str
    language: str


class Voice(BaseModel):
    """One of the voices in a recording, for a person to recognise."""

    id: str
    turns: list[Span]
    speech_seconds: float
    words: str = Field(default="", description="A few words that this voice says, if a person was asked to choose.")
    role: Literal["patient", "clinician", "other"] | None = Field(
        default=None, description="Only the patient is scored. Null while nobody has chosen."
    )
    name: str | None = Field(default=None, description="The name under which the clinician's voice is enrolled.")


class Result(BaseModel):
    """The answer for one patient."""

    outcome: Outcome
    probability: float | None = Field(default=None, description="The sigmoid of `mean_logit`; null when unscorable.")
    mean_logit: float | None = Field(default=None, description="The mean of the segments' logits.")
    audio_seconds: float = Field(default=0, description="The length of the recording; 0 if it could not be read.")
    speech_seconds: float = Field(default=0, description="The patient's speech, without its pauses.")
    file_starts_s: list[float] = Field(default=[], description="Where each file starts on the recording's clock.")
    patient_turns: list[Span] = []
    voices: list[Voice] = Field(default=[], description="If several were told apart: each, and whose it is.")
    segments: list[ScoredSegment] = []
    reasons: list[Reason] = []
    warnings: list[Caution] = []
    model: ModelRef | None = Field(default=None, description="Null where no model answers for the language.")
    release: str | None = Field(default=None, description="The release of voxscreen that made it. Null before 0.4.0.")
    engine: str | None = Field(default=None, description="What ran Whisper. Null if it was refused before that step.")

    @property
    def unfamiliar(self) -> bool:
        """Whether the logits say nothing, because the speech is unlike the model's corpus."""
        return any(warning.code == "unfamiliar_speech" for warning in self.warnings)


class Unscorable(VoxscreenError):
    """The model cannot judge this recording."""

    def __init__(
        self, code: ReasonCode, message: str, cause: str | None = None, *, speech_s: float = 0, **values: str | float
    ) -> None:
        super().__init__(message, cause or code, **values)
        self.code = code
        self.speech_s = speech_s
        self.voices: list[Voice] = []

    @property
    def reason(self) -> Reason:
        return Reason(code=self.code, message=str(self), cause=self.cause, values=self.values)


class NeedsInput(Exception):
    """A person must say which voice is the patient's."""

    def __init__(self, result: Result) -> None:
        """`result` has the voices. It stands if nobody can be asked: unscorable, with the reason `several_speakers`."""
        super().__init__("several voices")
        self.result = result
