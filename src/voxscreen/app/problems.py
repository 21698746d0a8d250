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

from voxscreen.errors import BadInput, ModelUnavailable
from voxscreen.logs import request_id
from voxscreen.store.errors import Conflict, Damaged, NotFound, QueueFull, Unavailable
from voxscreen.store.users import ATTEMPT_WINDOW, Throttled, WrongPassword

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    """Why a request was refused."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="What is wrong, and what to do.")
    request_id: str | None = Field(description="Finds the request in the logs.")


RESPONSES: dict[int | str, dict[str, Any]] = {
    code: {"description": description, "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    for code, description in (("4XX", "The request was refused."), ("503", "Send the request again later."))
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, request_id=request_id.get())
    return JSONResponse(body.model_dump(), status, headers, MEDIA_TYPE)


def install(app: FastAPI, as_page: Callable[[Request, int], Response | None]) -> None:
    """`as_page` takes the status, and gives what a person should see instead, if anything."""

    async def handle(request: Request, error: Exception) -> Response:
        answer = _answer(error)
        return as_page(request, answer.status_code) or answer

    ours = (BadInput, NotFound, Conflict, QueueFull, Throttled, WrongPassword, Unavailable, ModelUnavailable, Damaged)
    for kind in (HTTPException, RequestValidationError, *ours):
        app.add_exception_handler(kind, handle)


def _answer(error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            if any(flaw["loc"][0] == "path" for flaw in error.errors()):
                return problem(404, "There is nothing with this id.")
            return problem(422, " ".join(map(_explain, error.errors())))
        case NotFound():
            return problem(404, str(error))
        case Conflict():
            return problem(409, str(error))
        case QueueFull():
            return problem(429, str(error), {"Retry-After": "30"})
        case Throttled():
            return problem(429, str(error), {"Retry-After": str(ATTEMPT_WINDOW.seconds)})
        case WrongPassword():
            return problem(403, str(error))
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
    return problem(422, str(error))


def _explain(flaw: Mapping[str, Any]) -> str:
    """The value is left out: it may be a patient's reference."""
    if isinstance(flaw.get("input"), bytes):
        return "Send the body as JSON, with `Content-Type: application/json`, as `curl --json` does."
    lost_plus = flaw["type"].startswith("datetime") and " " in str(flaw["input"])
    hint = " In an address, write + as %2B." if lost_plus else ""
    return f"{'.'.join(map(str, flaw['loc']))}: {flaw['msg']}.{hint}"
