from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from fastapi.routing import iter_route_contexts

from tests.support.portal import activate_model, add_user, signed_in
from tests.support.rows import bytes_on_disk
from tests.support.servers import until
from tests.support.service import both_databases
from tests.support.speech import wav
from tests.support.tus import BYTES, TUS, finished
from voxscreen.store import accounts
from voxscreen.store.audit import Actor

OPEN = {("GET", path) for path in ("/healthz", "/readyz", "/metrics", "/sign-in", "/docs", "/openapi.json")}
OPEN |= {("HEAD", "/openapi.json"), ("POST", "/v1/session"), ("OPTIONS", "/v1/uploads")}
BODIES = {
    "/v1/screenings/{screening_id}": {"patient_ref": "other"},
    "/v1/screenings/{screening_id}/patient": {"voice": "all"},
    "/v1/screenings/{screening_id}/review": {"decision": "agree"},
    "/v1/screenings/{screening_id}/confirmation": {"phq9": 3},
    "/v1/screenings/search": {"patient_ref": "private"},
    "/v1/patients/search": {"patient_ref": "private"},
    "/v1/audit/search": {"patient_ref": "private"},
    "/v1/users/{user_id}": {"role": "reader"},
    "/v1/session/password": {"password": "old", "new_password": "long enough to pass"},
    "/v1/clinic": {"prevalence": 0.5},
}
UPLOAD = "/v1/uploads/{upload_id}"
ADMINISTRATION = ("/access", "/audit", "/v1/audit", "/v1/keys", "/v1/users", "/v1/webhooks")
LISTS = ("/v1/users", "/v1/keys", "/v1/uploads", "/v1/screenings", "/v1/clinicians", "/v1/webhooks", "/v1/clinic")


@pytest.fixture
def api(start_api, receiver):
    return start_api(webhook_origins=receiver.origin)


@pytest.fixture
def ids(api, client, tmp_path):
    """A value for each path parameter, all of them belonging to the clinic of `client`."""
    activate_model(api.store, tmp_path / "bundle")
    screening = client.upload(wav(np.zeros(160)), patient_ref="private").json()
    api.finish()
    clinician = client.post("/v1/clinicians", data={"name": "private"}, files={"audio": b"voice"}).json()
    webhook = client.post("/v1/webhooks", json={"url": f"{api.store.settings.webhook_origins[0]}/private"}).json()
    add_user(api.store, "private")
    access = {"user_id": client.get("/v1/users").json()[0]["id"], "handle": client.key[:12]}
    own = access | {"screening_id": screening["id"], "clinician_id": clinician["id"], "webhook_id": webhook["id"]}
    return own | {"upload_id": finished(client, b"private")[-36:], "index": 0, "model_id": "active"}


def walk(api, caller, ids):
    """Call every route of the app but the open ones."""
    routes = [route for route in iter_route_contexts(api.app.routes) if route.path != "/static"]
    calls = [(method, route.path) for route in routes for method in route.methods if (method, route.path) not in OPEN]
    assert len(calls) > 30
    for method, path in calls:
        queries = {"/v1/screenings": {"patient_ref": "private"}, "/new": {"after": ids["screening_id"]}}
        options = {"params": queries.get(path) if method != "POST" else None, "json": BODIES.get(path)}
        headers = BYTES | {"Upload-Offset": "7"} if path == UPLOAD else TUS
        yield method, path, caller.request(method, path.format(**ids), headers=headers, **options)


def test_every_route_needs_a_living_key_or_session(api, ids):
    revoked = api.client()
    with api.store.write() as tx:
        accounts.revoke_key(tx, Actor("test"), revoked.key)
    keys = [{"Authorization": f"Bearer {key}"} for key in ("vox_unknown", revoked.key)]
    for headers in ({}, {"Cookie": "voxscreen_session=unknown"}, *keys):
        for method, path, response in walk(api, httpx.Client(base_url=api.url, headers=headers, trust_env=False), ids):
            if path.startswith("/v1/"):
                assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), (method, path)
            else:
                assert response.headers["Location"].startswith("/sign-in?"), path


def test_a_session_without_its_csrf_token_changes_nothing(api, ids):
    browser = signed_in(api)
    del browser.headers["X-CSRF-Token"]
    for method, path, response in walk(api, browser, ids):
        assert (response.status_code == 403) == (method not in ("GET", "HEAD")), (method, path)


@both_databases
def test_no_route_shows_or_changes_what_is_another_clinics(api, client, ids):
    before = [client.get(path).json() for path in LISTS]
    for method, path, response in walk(api, api.client("another"), ids):
        assert response.status_code == 404 or "{" not in path.replace("{model_id}", ""), (method, path)
        for secret in ("private", ids["screening_id"], ids["clinician_id"], ids["webhook_id"], client.key[:12]):
            assert secret not in response.text, (method, path)
    assert [client.get(path).json() for path in LISTS] == before


def test_a_reader_changes_nothing_and_only_an_admin_sets_up_the_clinic_or_sees_the_audit_trail(api, ids):
    reads = {"/v1/screenings/search", "/v1/patients/search"}
    for method, path, response in walk(api, api.client(role="reader"), ids):
        allowed = (method == "GET" or path in reads) and not path.startswith(("/new", "/v1/uploads", *ADMINISTRATION))
        assert response.status_code == (200 if allowed else 403) or path == "/v1/session/clinic", (method, path)
    for method, path, response in walk(api, api.client(role="clinician"), ids):
        if "/session" not in path and (method, path) != ("PUT", "/v1/clinic"):
            assert (response.status_code == 403) == path.startswith(ADMINISTRATION), (method, path)
    assert api.client(role="clinician").put("/v1/clinic", json=BODIES["/v1/clinic"]).status_code == 403


def test_an_auditor_reads_the_audit_trail_and_nothing_else(api, ids):
    answers = [(path, response) for _, path, response in walk(api, api.client(role="auditor"), ids)]
    allowed = {path for path, response in answers if response.status_code != 403} - {
        "/v1/session",
        "/v1/session/clinic",
    }
    assert allowed == {"/", "/audit", "/settings", "/v1/audit", "/v1/audit/search"}


def test_a_long_poll_delivers_nothing_once_its_key_is_revoked(api, client):
    address = client.submit(b"audio")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.get, address, params={"wait": 60})
        until(lambda: len(api.app.state.parts.waiters))
        with api.store.write() as tx:
            accounts.revoke_key(tx, Actor("test"), client.key)
        api.finish()
    assert waiting.result().status_code == 401


def test_keys_are_not_stored(api, client):
    assert client.key[12:].encode() not in bytes_on_disk(api.store.settings.data_dir)


@pytest.mark.parametrize("path", ["/v1/screenings/nonsense", "/v1/screenings/%00", "/nowhere", "/redoc"])
def test_an_unknown_address_is_a_problem_document(client, path):
    response = client.get(path)
    assert (response.status_code, response.headers["Content-Type"]) == (404, "application/problem+json")
    assert response.json()["request_id"] == response.headers["X-Request-ID"]
