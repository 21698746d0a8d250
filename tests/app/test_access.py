import httpx
import pytest
from fastapi.routing import iter_route_contexts

from tests.support.rows import bytes_on_disk
from tests.support.service import RESULT, both_databases
from voxscreen.result import Voice
from voxscreen.store import accounts
from voxscreen.store.audit import Actor

OPEN = {"/healthz", "/readyz", "/metrics", "/openapi.json"}
BODIES = {"/v1/screenings/{screening_id}/patient": {"voice": "all"}}


@pytest.fixture
def ids(api, client):
    """A value for each path parameter, all of them belonging to the clinic of `client`."""
    screening = client.upload(b"audio", patient_ref="private").json()
    api.finish(RESULT, [Voice(id="1", turns=[(0, 9)], speech_seconds=9, words="private")])
    clinician = client.post("/v1/clinicians", data={"name": "private"}, files={"audio": b"voice"}).json()
    return {"screening_id": screening["id"], "clinician_id": clinician["id"], "index": 0}


def walk(api, caller, ids):
    """Call every route of the app but the open ones."""
    routes = [route for route in iter_route_contexts(api.app.routes) if route.path not in OPEN]
    assert len(routes) > 10
    for route in routes:
        for method in route.methods:
            options = {"params": {"patient_ref": "private"}, "json": BODIES.get(route.path)}
            yield method, route.path, caller.request(method, route.path.format(**ids), **options)


def test_every_route_needs_a_living_key(api, ids):
    revoked = api.client()
    with api.store.write() as tx:
        accounts.revoke_key(tx, Actor("test"), revoked.key)
    for headers in ({}, {"Authorization": "Bearer vox_unknown"}, {"Authorization": f"Bearer {revoked.key}"}):
        for method, path, response in walk(api, httpx.Client(base_url=api.url, headers=headers, trust_env=False), ids):
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), (method, path)


@both_databases
def test_no_route_shows_or_changes_what_is_another_clinics(api, client, ids):
    before = [client.get(path).json() for path in ("/v1/screenings", "/v1/clinicians")]
    for method, path, response in walk(api, api.client("another"), ids):
        assert response.status_code == 404 or "{" not in path, (method, path)
        for secret in ("private", ids["screening_id"], ids["clinician_id"], client.key[:12]):
            assert secret not in response.text, (method, path)
    assert [client.get(path).json() for path in ("/v1/screenings", "/v1/clinicians")] == before


def test_a_reader_changes_nothing_and_only_an_admin_sees_the_audit_trail(api, ids):
    for method, path, response in walk(api, api.client(role="reader"), ids):
        assert response.status_code == (200 if method == "GET" and path != "/v1/audit" else 403), (method, path)
    refused = [
        path for _, path, response in walk(api, api.client(role="clinician"), ids) if response.status_code == 403
    ]
    assert refused == ["/v1/audit"]


def test_keys_are_not_stored(api, client):
    assert client.key[12:].encode() not in bytes_on_disk(api.store.settings.data_dir)


@pytest.mark.parametrize("path", ["/v1/screenings/nonsense", "/v1/screenings/%00", "/nowhere", "/docs"])
def test_an_unknown_address_is_a_problem_document(client, path):
    response = client.get(path)
    assert (response.status_code, response.headers["Content-Type"]) == (404, "application/problem+json")
    assert response.json()["request_id"] == response.headers["X-Request-ID"]
