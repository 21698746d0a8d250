"""The facts about a visit that come with an upload, as the API and `submit` both read them."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError

from voxscreen.choices import LANGUAGES, Sex
from voxscreen.errors import BadInput

MAX_TEXT = 200
_EARLIEST = date(1950, 1, 1)
_SEXES = {"f": "female", "m": "male", "unknown": None}
_Model = TypeVar("_Model", bound=BaseModel)


def _blank(value: Any) -> Any:
    return (value.strip() or None) if isinstance(value, str) else value


def _parsed(value: Any) -> Any:
    """Left to itself, pydantic takes a date for a midnight and a number for a time."""
    if isinstance(value, date | None):
        return value
    return date.fromisoformat(value) if len(value) <= len("2026-03-31") else datetime.fromisoformat(value)


def _moment(value: Any) -> date | None:
    if (text := _blank(value)) is None:
        return None
    try:
        moment = _parsed(text)
    except (TypeError, ValueError):
        raise ValueError("write it as 2026-03-31, or as 2026-03-31T09:30:00+02:00") from None
    if isinstance(moment, datetime) and moment.tzinfo is None:
        raise ValueError("a time needs its zone, as in 2026-03-31T09:30:00+02:00. Or give only the date")
    if not _EARLIEST.year <= moment.year or instant(moment) > datetime.now(UTC) + timedelta(days=1):
        raise ValueError(f"it must not be in the future, or before {_EARLIEST.year}")
    return moment


def _sex(value: Any) -> Any:
    return _SEXES.get(text.lower(), text.lower()) if isinstance(text := _blank(value), str) else text


def language_code(value: Any) -> str | None:
    """`it-IT` is `it`."""
    if (text := _blank(value)) is None:
        return None
    if (code := str(text).lower().replace("_", "-").partition("-")[0]) not in LANGUAGES:
        raise ValueError("it must be the code of a language that Whisper knows, such as en or it")
    return code


Language = Annotated[str | None, BeforeValidator(language_code)]
_Text = Annotated[Annotated[str, StringConstraints(max_length=MAX_TEXT)] | None, BeforeValidator(_blank)]


class VisitFacts(BaseModel):
    """As they are stored and shown."""

    patient_ref: str | None = None
    recorded_at: Annotated[datetime | date | None, BeforeValidator(_parsed)] = Field(
        default=None, description="Null if it was not given."
    )
    sex: Sex | None = None
    age: float | None = Field(default=None, description="In years, at the recording.")
    encounter: str | None = Field(default=None, description="The portal's own id for the visit.")


class NewFacts(BaseModel, extra="forbid"):
    """A field that is left out stays as it is, and null clears one."""

    patient_ref: _Text = None
    recorded_at: Annotated[datetime | date | None, BeforeValidator(_moment)] = None
    sex: Annotated[Sex | None, BeforeValidator(_sex)] = None
    age: Annotated[Annotated[float, Field(ge=0, le=120)] | None, BeforeValidator(_blank)] = None
    encounter: _Text = None


def instant(moment: date) -> datetime:
    """A date stands for its first moment in UTC."""
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time(), UTC)


def checked(kind: type[_Model], values: dict[str, Any]) -> _Model:
    """Validate those of `values` that `kind` has. The refusal names the field, and never quotes its value."""
    try:
        return kind.model_validate({name: values[name] for name in kind.model_fields if name in values})
    except ValidationError as error:
        flaw = error.errors()[0]
        field, problem = flaw["loc"][0], flaw["msg"].removeprefix("Value error, ")
        raise BadInput(f"`{field}` is not valid: {problem}.", f"invalid_{field}") from None
