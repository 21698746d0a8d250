"""What needs no sign-in: the sign-in page, the API reference, error pages and static files."""

import re
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from voxscreen.app.context import Service
from voxscreen.app.pages.render import render

router = APIRouter(include_in_schema=False)

FILES = StaticFiles(packages=[(__package__, "static"), ("fastapi_offline", "static")])  # the second has Swagger UI
_OUR_PATH = re.compile(r"(/|(/[\w-]+)+)(\?[\w.~%&=+-]*)?", re.ASCII)


def our_path(path: str) -> str:
    """Signing in never leads to another site."""
    return path if _OUR_PATH.fullmatch(path) else "/"


@router.get("/sign-in")
def sign_in_page(
    request: Request, service: Service, then: str = "/", changed: bool = False, failed: str = ""
) -> Response:
    settings, then = service.store.settings, our_path(then)
    sso = f"/sso?{urlencode({'then': then})}" if settings.oidc_issuer else None
    return render(request, "sign-in", then=then, changed=changed, failed=failed, sso=sso, local=settings.local_accounts)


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
