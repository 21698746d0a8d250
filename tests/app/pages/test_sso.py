"""Single sign-on, against a certified OpenID provider."""

import json
import re
from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest

from tests.support.commands import command_line
from tests.support.portal import PASSWORD, add_user, signed_in
from tests.support.rows import member
from tests.support.servers import NodeServer, free_ports
from tests.support.service import both_databases, skip_if_missing
from voxscreen.app.claims import roles_in
from voxscreen.settings import Settings


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    (port,), accounts = free_ports(1), tmp_path_factory.mktemp("provider") / "accounts.json"
    callback = f"http://127.0.0.1:{port}/sso/callback"
    with (
        skip_if_missing(),
        NodeServer("openid.cjs", "oidc-provider", callback=callback, accounts=str(accounts)) as server,
    ):
        server.accounts = accounts
        server.settings = {"port": port, "public_url": f"http://127.0.0.1:{port}", "oidc_issuer": server.url}
        server.settings |= {"oidc_client_id": "voxscreen", "oidc_client_secret": "secret"}
        yield server


@pytest.fixture
def api(start_api, provider):
    api = start_api(**provider.settings)
    for name in ("North", "South"):
        member(api.store, name)
    return api


def go_to_callback(api, provider, claims, subject="1"):
    """Return a browser, and the address to which the provider sends it back."""
    provider.accounts.write_text(json.dumps({subject: claims}))
    browser = httpx.Client(base_url=api.url, trust_env=False)
    response = browser.get("/sso", params={"then": "/settings"})
    assert "code_challenge_method=S256" in response.headers["Location"]
    while "/sso/callback" not in (address := response.headers.get("Location", "")).partition("?")[0]:
        if address:
            response = browser.get(response.url.join(address))
        else:
            prompt = re.search(r'name="prompt" value="(\w+)"', response.text)[1]
            response = browser.post(response.url, data={"prompt": prompt, "login": subject, "password": "any"})
    return browser, address


def sign_in(api, provider, claims, subject="1"):
    browser, callback = go_to_callback(api, provider, claims, subject)
    return browser, browser.get(callback).headers["Location"]


@both_databases
def test_the_claims_give_the_clinics_and_roles_anew_at_each_sign_in(api, provider):
    claims = {"preferred_username": "Anna Rossi", "clinic": ["north", "Unknown"], "role": ["reader", "South:admin"]}
    first, arrival = sign_in(api, provider, claims)
    caller = first.get("/v1/session").json()
    assert (arrival, caller["actor"], caller["clinic"], caller["role"]) == (
        "/settings",
        "user:anna_rossi",
        "North",
        "reader",
    )
    assert sorted(caller["clinics"].values()) == ["North", "South"]
    second, _ = sign_in(api, provider, {"preferred_username": "renamed", "role": "South:clinician"})
    assert [second.get("/v1/session").json()[name] for name in ("actor", "role")] == ["user:anna_rossi", "clinician"]
    assert first.get("/v1/session").status_code == 401
    assert "failed=no_role" in sign_in(api, provider, {"clinic": "North", "role": "nurse"})[1]
    assert second.get("/v1/session").status_code == 401


def test_a_name_at_the_provider_takes_over_no_account_and_a_disabled_person_stays_out(api, provider, location):
    add_user(api.store, "anna", "South")
    claims, run = {"preferred_username": "anna", "role": "North:reader"}, command_line(location)
    caller = sign_in(api, provider, claims)[0].get("/v1/session").json()
    assert (caller["actor"] != "user:anna", list(caller["clinics"].values())) == (True, ["North"])
    run("users", "disable", name := caller["actor"].removeprefix("user:"))
    assert "failed=no_role" in sign_in(api, provider, claims)[1]
    assert "no password" in run("users", "reset", name)
    assert sign_in(api, provider, claims)[1] == "/settings"


def test_after_a_sign_out_the_provider_is_told_to_ask_who_is_there(api, provider):
    browser, _ = sign_in(api, provider, {"role": "North:reader"})
    assert "prompt=login" not in browser.get("/sso").headers["Location"]
    browser.delete("/v1/session", headers={"X-CSRF-Token": browser.get("/v1/session").json()["csrf_token"]})
    assert "prompt=login" in browser.get("/sso").headers["Location"]


def test_somebody_who_first_came_after_a_backup_and_was_disabled_stays_out_after_its_restore(
    api, provider, location, start_api, tmp_path
):
    run, claims = command_line(location), {"preferred_username": "sara", "role": "North:admin"}
    run("backup", tmp_path / "backup")
    sign_in(api, provider, claims)
    run("users", "disable", "sara")
    api.stop()
    run("restore", tmp_path / "backup", VOXSCREEN_DATA_DIR=str(tmp_path / "restored"))
    restored = start_api(**provider.settings, data_dir=tmp_path / "restored")
    assert "failed=no_role" in sign_in(restored, provider, claims)[1]


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(api, provider):
    browser, callback = go_to_callback(api, provider, {"role": "North:admin"})
    other, cookies = httpx.Client(base_url=api.url, trust_env=False), httpx.Cookies(browser.cookies)
    other.get("/sso")
    assert "failed=provider" in other.get(callback).headers["Location"]
    assert browser.get(callback).headers["Location"] == "/settings"
    other.cookies = cookies
    assert "failed=provider" in other.get(callback).headers["Location"]
    assert other.get("/v1/session").status_code == 401


def test_passwords_can_be_turned_off_and_a_provider_that_is_down_is_said_to_be(api, provider, start_api):
    browser = signed_in(api)
    down = {"port": 0, "oidc_issuer": f"http://127.0.0.1:{free_ports(1)[0]}"}
    browser.base_url = start_api(**provider.settings | down, local_accounts=False).url
    assert browser.get("/v1/session").status_code == 401
    assert browser.post("/v1/session", json={"name": "anna", "password": PASSWORD}).status_code == 403
    page = browser.get("/sso", follow_redirects=True).text
    assert ("did not succeed" in page, 'type="password"' in page) == (True, False)


def test_with_a_map_only_the_providers_groups_that_it_names_count():
    north, south = (SimpleNamespace(id=uuid4(), name=name) for name in ("A: North", "South"))
    groups = '{"psy": "A: North:clinician", "dpo": "auditor"}'
    settings = Settings(oidc_role_claim="realm.roles", oidc_role_map=groups)
    claims = {"realm": {"roles": ["admin", "psy", "dpo", 7]}, "clinic": [str(south.id), "A: North"]}
    assert roles_in(claims, [north, south], settings) == {north.id: "clinician", south.id: "auditor"}
