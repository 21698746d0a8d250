"""What needs no sign-in: the sign-in page, the API reference, error pages and static files."""

import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from voxscreen.app.pages.render import render

router = APIRouter(include_in_schema=False)

FILES = StaticFiles(packages=[(__package__, "static"), ("fastapi_offline", "static")])  # the second has Swagger UI
_OUR_PATH = re.compile(r"(/|(/[\w-]+)+)(\?[\w.~%&=+-]*)?", re.ASCII)


@router.get("/sign-in")
def sign_in_page(request: Request, then: Annotated[str, Query()] = "/", changed: bool = False) -> Response:
    return render(request, "sign-in", then=then if _OUR_PATH.fullmatch(then) else "/", changed=changed)


@router.get("/docs")
def reference_page(request: Request) -> Response:
    return render(request, "reference")


def error_page(request: Request, status: int) -> Response | None:
    """What a person sees in place of a problem document."""
    path = request.scope["path"]
    if path.startswith("/v1/"):
        return None
    if status == 401:
        query = urlencode(request.query_params.multi_items())
        return RedirectResponse(f"/sign-in?{urlencode({'then': f'{path}?{query}' if query else path})}", 303)
    return render(request, "error", status, code=status) if "text/html" in request.headers.get("Accept", "") else None
