from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from sqlalchemy import select, update

from tests.support.portal import PASSWORD, add_user, signed_in
from tests.support.rows import bytes_on_disk
from tests.support.service import both_databases
from voxscreen.store import sessions, users
from voxscreen.store.audit import Actor
from voxscreen.store.tables import BrowserSession, PasswordAttempt
from voxscreen.worker.sweeper import sweep


@pytest.fixture
def attempt(api):
    with httpx.Client(base_url=api.url, trust_env=False, timeout=60) as http:
        yield lambda name, password, **headers: http.post(
            "/v1/session", json={"name": name, "password": password}, headers=headers
        )


def backdate(api, column, **ago):
    with api.store.write() as tx:
        tx.execute(update(column.class_).values({column: tx.now() - timedelta(**ago)}))


def test_the_cookie_is_kept_from_scripts_other_sites_and_plain_http(api, attempt):
    add_user(api.store)
    cookie = attempt(" Anna", PASSWORD, Origin="https://voxscreen.example.org").headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(cookie.split("; "))
    assert attempt("anna", PASSWORD, **{"Sec-Fetch-Site": "cross-site"}).status_code == 403
    stored = bytes_on_disk(api.store.settings.data_dir)
    assert b"$argon2id$" in stored
    assert PASSWORD.encode() not in stored
    assert cookie.partition(";")[0].partition("=")[2].encode() not in stored


@both_databases
def test_five_wrong_passwords_even_in_parallel_close_a_name_for_a_while(api, client, attempt):
    add_user(api.store)
    with ThreadPoolExecutor(7) as pool:
        statuses = pool.map(lambda _: attempt("anna", "wrong").status_code, range(7))
    assert sorted(statuses) == [403] * 5 + [429] * 2
    assert attempt("ANNA", PASSWORD).headers["Retry-After"] == "900"
    backdate(api, PasswordAttempt.created_at, minutes=15)
    assert attempt("anna", PASSWORD).status_code == 204
    trail = [(entry["actor"], entry["action"]) for entry in client.get("/v1/audit").json()["items"]]
    assert trail[:6] == [("user:anna", "signed_in")] + [("user:anna", "password_refused")] * 5


def test_an_unknown_name_is_answered_like_a_known_one(api, attempt):
    add_user(api.store)
    answers = [attempt("no\0body", "wrong") for _ in range(6)]
    assert [answer.status_code for answer in answers] == [403] * 5 + [429]
    assert answers[0].json()["detail"] == attempt("anna", "wrong").json()["detail"]


def test_use_keeps_a_session_alive_but_not_for_ever(api):
    browser = signed_in(api)
    backdate(api, BrowserSession.used_at, minutes=29)
    assert browser.get("/v1/session").json()["actor"] == "user:anna"
    with api.store.read() as tx:
        assert tx.now() - tx.scalar(select(BrowserSession.used_at)) < timedelta(minutes=1)
    backdate(api, BrowserSession.created_at, hours=12)
    assert browser.get("/v1/session").status_code == 401


@both_databases
def test_an_idle_session_ends_and_is_swept_away(api):
    browser = signed_in(api)
    backdate(api, BrowserSession.used_at, minutes=30)
    assert browser.get("/v1/session").status_code == 401
    sweep(api.store)
    with api.store.read() as tx:
        assert tx.scalar(select(BrowserSession)) is None


def test_signing_out_ends_the_session_itself_and_no_other(api):
    browser, other = signed_in(api), signed_in(api, new=False)
    cookies = dict(browser.cookies)
    assert browser.delete("/v1/session", headers={"X-CSRF-Token": other.headers["X-CSRF-Token"]}).status_code == 403
    assert browser.delete("/v1/session").status_code == 204
    browser.cookies = cookies
    assert (browser.get("/v1/session").status_code, other.get("/v1/session").status_code) == (401, 200)


def test_changing_a_password_takes_the_old_one_and_ends_the_sessions(api, attempt):
    browser, new = signed_in(api), "a longer pass phrase"
    for old, wanted, status in (("wrong", new, 403), (PASSWORD, "short", 422), (PASSWORD, new, 204)):
        assert browser.put("/v1/session/password", json={"password": old, "new_password": wanted}).status_code == status
    assert browser.get("/v1/session").status_code == 401
    assert (attempt("anna", PASSWORD).status_code, attempt("anna", new).status_code) == (403, 204)


def test_a_change_of_password_that_is_under_way_does_not_undo_disabling(store, monkeypatch):
    add_user(store)
    anna, verify = sessions.holder_of(store, sessions.sign_in(store, "anna", PASSWORD)), sessions._verify

    def verify_while_disabled(*arguments):
        with store.write() as tx:
            users.set_password(tx, Actor("operator"), "anna", None)
        return verify(*arguments)

    monkeypatch.setattr(sessions, "_verify", verify_while_disabled)
    with pytest.raises(sessions.WrongPassword):
        sessions.change_password(store, anna, PASSWORD, "a longer pass phrase")
    with store.read() as tx:
        assert [row.password_hash for row, *_ in users.everyone(tx)] == [None]
