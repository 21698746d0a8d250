"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from voxscreen.app.wording import LANGUAGES, Words, language_of, say
from voxscreen.errors import BadInput, ModelUnavailable, VoxscreenError
from voxscreen.logs import request_id
from voxscreen.store.errors import Conflict, Damaged, NotFound, QueueFull, TooLarge, Unavailable
from voxscreen.store.sessions import ATTEMPT_WINDOW, Throttled, WrongPassword

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_REFUSALS = {  # the status, and the seconds after which to try again
    BadInput: (422, 0),
    NotFound: (404, 0),
    Conflict: (409, 0),
    TooLarge: (413, 0),
    QueueFull: (429, 30),
    Throttled: (429, ATTEMPT_WINDOW.seconds),
    WrongPassword: (403, 0),
}


class Problem(BaseModel):
    """Why a request was refused."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="What is wrong, and what to do.")
    cause: str | None = Field(default=None, description="A code, for the refusals that a person can put right.")
    values: dict[str, str | float] = Field(default={}, description="The figures and names in such a refusal.")
    wording: str | None = Field(default=None, description="It, as the pages say it in `Accept-Language`: en or it.")
    request_id: str | None = Field(description="Finds the request in the logs.")


RESPONSES: dict[int | str, dict[str, Any]] = {
    code: {"description": description, "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    for code, description in (("4XX", "The request was refused."), ("503", "Send the request again later."))
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **more: Any) -> JSONResponse:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, request_id=request_id.get(), **more)
    return JSONResponse(body.model_dump(), status, headers, MEDIA_TYPE)


def install(app: FastAPI, as_page: Callable[[Request, int], Response | None]) -> None:
    """`as_page` takes the status, and gives what a person should see instead, if anything."""

    async def handle(request: Request, error: Exception) -> Response:
        answer = _answer(error, LANGUAGES[language_of(request)])
        return as_page(request, answer.status_code) or answer

    for kind in (HTTPException, RequestValidationError, Unavailable, ModelUnavailable, Damaged, *_REFUSALS):
        app.add_exception_handler(kind, handle)


def _answer(error: Exception, words: Words) -> JSONResponse:
    def worded(cause: str | None, values: Mapping[str, str | float]) -> dict[str, Any]:
        return {"cause": cause, "values": values, "wording": say(words, "refusal", cause, values)}

    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            if any(flaw["loc"][0] == "path" for flaw in error.errors()):
                return problem(404, "There is nothing with this id.")
            field = "".join(map(str, error.errors()[0]["loc"][1:2]))[:40]
            return problem(
                422, " ".join(map(_explain, error.errors())), **worded(f"invalid_{field}" if field else None, {})
            )
        case Unavailable():
            log.error("Storage is unavailable", extra={"error": str(error)})
            return problem(503, "The service cannot use its storage now. Try again.", {"Retry-After": "5"})
        case ModelUnavailable():
            log.error("A model cannot be used", extra={"error": str(error)})
            detail = "The service cannot run its models now. Try again, or ask the operator to run `voxscreen doctor`."
            return problem(503, detail, {"Retry-After": "30"})
        case Damaged():
            log.error("Stored data is damaged", extra={"error": str(error)})
            return problem(500, str(error))
    assert isinstance(error, VoxscreenError)
    status, retry_s = next(answer for kind, answer in _REFUSALS.items() if isinstance(error, kind))
    return problem(
        status, str(error), {"Retry-After": str(retry_s)} if retry_s else {}, **worded(error.cause, error.values)
    )


def _explain(flaw: Mapping[str, Any]) -> str:
    """The value is left out: it may be a patient's reference."""
    if isinstance(flaw.get("input"), bytes):
        return "Send the body as JSON, with `Content-Type: application/json`, as `curl --json` does."
    lost_plus = flaw["type"].startswith("datetime") and " " in str(flaw["input"])
    hint = " In an address, write + as %2B." if lost_plus else ""
    return f"{'.'.join(map(str, flaw['loc']))}: {flaw['msg']}.{hint}"
