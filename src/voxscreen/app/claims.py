"""Reads a person's clinics and roles from the claims of single sign-on."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args
from uuid import UUID

from voxscreen.choices import Role
from voxscreen.settings import Settings
from voxscreen.store.tables import Clinic

_ROLES: tuple[Role, ...] = get_args(Role)


def values_of(claims: Mapping[str, Any], name: str) -> list[str]:
    """A name may hold dots itself, as a URL does. Otherwise they reach into objects."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    return [each for each in (found if isinstance(found, list) else [found]) if isinstance(each, str)]


def roles_in(claims: Mapping[str, Any], clinics: Sequence[Clinic], settings: Settings) -> dict[UUID, Role]:
    """The highest role in each clinic. Unknown clinics and roles are passed over, and none is ever made."""
    ids = {_plain(name): clinic.id for clinic in clinics for name in (clinic.name, str(clinic.id))}
    grants, roles = values_of(claims, settings.oidc_role_claim), dict[UUID, Role]()
    if settings.oidc_role_map:
        grants = [settings.oidc_role_map[each] for each in grants if each in settings.oidc_role_map]
    for role in _ROLES:
        for clinic, _, granted in (each.rpartition(":") for each in grants):
            if _plain(granted) == role:
                names = [clinic] if clinic else values_of(claims, settings.oidc_clinic_claim)
                roles |= {ids[_plain(name)]: role for name in names if _plain(name) in ids}
    return roles


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())
