"""What every page behind the sign-in has."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response

from voxscreen.app.api import bundles, clinic, sessions
from voxscreen.app.context import AsAnyone, Service
from voxscreen.app.pages.render import render


class Frame:
    """Renders a page inside what every page shows: who is signed in, and a warning about the active model."""

    def __init__(self, request: Request, service: Service, actor: AsAnyone) -> None:
        self._request = request
        self.clinic = clinic.get_clinic(service, actor)
        models = [] if actor.role == "auditor" else bundles.list_models(service, actor)
        self.models = [each for each in models if bundles.may_see_record(each, actor)]
        own = (each for each in models if each.active and self.clinic.language in (None, each.language))
        self.active_model = next(own, None)
        self._values = {
            "caller": sessions.get_caller(request, service, actor),
            "active_model": self.active_model,
            "models": self.models,
            "clinic": self.clinic,
            "may_edit": actor.role in ("clinician", "admin"),
            "retention_days": service.store.settings.audio_retention_days,
        }

    def __call__(self, template: str, **values: Any) -> Response:
        return render(self._request, template, 200, **self._values, **values)


Page = Annotated[Frame, Depends()]
