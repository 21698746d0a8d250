"""What a clinician types is saved under their own name, undoes nobody else's entry, and is not lost."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from tests.support.browser import button, page_of
from tests.support.portal import PASSWORD, add_user, result, screened
from voxscreen.store import screenings
from voxscreen.store.tables import BrowserSession


def sign_in_elsewhere(page, name):
    assert page.request.post("/v1/session", data={"name": name, "password": PASSWORD}).ok


def test_a_page_saves_nothing_as_another_user_who_has_signed_in_since(api, client, page):
    add_user(api.store, "sara", "South")
    page.goto("/new")
    page.set_input_files("[data-pick]", {"name": "a.wav", "mimeType": "audio/wav", "buffer": b"audio"})
    sign_in_elsewhere(page, "sara")
    button(page, "Start screening").click()
    expect(page.locator(".problem")).to_contain_text("Somebody else has signed in")
    assert api.client("South").get("/v1/screenings").json()["items"] == []
    sign_in_elsewhere(page, "anna")
    button(page, "Start screening").click()
    expect(page.get_by_text("Waiting its turn").first).to_be_visible()


def test_an_entry_that_somebody_else_saved_is_shown_and_not_overwritten(api, client, page):
    page.goto(page_of(address := screened(api, client)))
    client.put(f"{address}/confirmation", json={"diagnosis": "depression"})
    page.get_by_text("Record a diagnosis").click()
    page.get_by_label("PHQ-9 score").fill("14")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("This has changed")
    assert client.get(address).json()["followup"]["confirmation"]["phq9"] is None
    button(page, "Save").click()
    expect(page.get_by_text("PHQ-9: 14")).to_be_visible()
    assert client.get(address).json()["followup"]["confirmation"]["diagnosis"] == "depression"


def test_a_review_is_never_a_mix_of_two_peoples(api, client, page):
    address = screened(api, client)
    client.put(f"{address}/review", json={"decision": "override", "assessment": "negative"})
    page.goto(page_of(address))
    page.get_by_text("Change the review").click()
    page.get_by_label("Note").fill("Mine")
    client.put(f"{address}/review", json={"decision": "agree", "note": "Theirs"})
    button(page, "Save review").click()
    expect(page.get_by_role("alert")).to_contain_text("This has changed")
    button(page, "Save review").click()
    expect(page.locator("p.note").first).to_have_text("Mine")
    assert client.get(address).json()["assessment"] == "negative"


def test_a_draft_outlives_a_change_of_language_and_a_reload_asks_before_it_drops_it(api, client, page):
    asked = []
    page.on("dialog", lambda dialog: asked.append(dialog.type))
    page.goto(page_of(screened(api, client)))
    button(page, "Italiano").click()
    page.get_by_label("Nota").press_sequentially("Roca")
    button(page, "English").click()
    expect(page.get_by_label("Note")).to_have_value("Roca")
    page.reload()
    assert asked == ["beforeunload"]


def test_a_result_that_was_replaced_is_not_reviewed_unread(api, client, page):
    voices = [{"id": str(n), "turns": [(n, n + 1)], "speech_seconds": 25} for n in (1, 2)]
    page.goto(page_of(address := screened(api, client, result(voices=voices))))
    client.post(f"{address}/patient", json={"voice": "2"})
    api.finish(result("negative"))
    page.get_by_label("I agree").check()
    for _ in range(2):
        button(page, "Save review").click()
        expect(page.get_by_role("alert")).to_contain_text("scored again")
    assert client.get(address).json()["followup"]["review"] is None


def test_saving_one_card_keeps_what_was_typed_in_the_others(api, client, page):
    page.goto(page_of(address := screened(api, client)))
    page.get_by_label("I override it").check()
    page.get_by_label("Your assessment").select_option("negative")
    page.get_by_label("Note").fill("A cold")
    page.get_by_text("Correct the reference").click()
    page.get_by_label("Age", exact=True).fill("47,5")
    button(page, "Record consent").click()
    expect(button(page, "Withdraw consent")).to_be_visible()
    button(page, "Save correction").click()
    expect(page.get_by_text("47.5 years")).to_be_visible()
    button(page, "Save review").click()
    expect(page.get_by_text("Change the review")).to_be_visible()
    review = client.get(address).json()["followup"]["review"]
    assert (review["assessment"], review["note"]) == ("negative", "A cold")


def test_a_decimal_comma_is_read_as_a_point(client, page):
    page.goto("/settings")
    page.get_by_label("Prevalence in percent").press_sequentially("7,5")
    button(page, "Save prevalence").click()
    expect(page.get_by_text("Stated as 7.5%")).to_be_visible()
    assert client.get("/v1/clinic").json()["prevalence"] == pytest.approx(0.075)


def test_signing_out_of_an_ended_session_leaves_the_page(api, client, page):
    page.goto(page_of(screened(api, client)))
    with api.store.write() as tx:
        tx.execute(delete(BrowserSession))
    button(page, "Sign out").click()
    expect(page).to_have_url("/sign-in")


def test_a_new_password_is_typed_twice_and_confirmed(page):
    page.goto("/settings")
    page.get_by_label("Current password").fill(PASSWORD)
    page.get_by_label("New password").fill("another long password")
    (repeat := page.get_by_label("Repeat it")).fill("another long passwrod")
    expect(repeat).to_have_js_property("validationMessage", "The two passwords differ.")
    repeat.fill("another long password")
    button(page, "Change password").click()
    expect(page.get_by_role("status")).to_contain_text("has been changed")


def test_a_take_is_not_discarded_unasked_and_a_double_click_only_stops_it(page):
    page.goto("/new")
    button(page, "Record").click()
    expect(page.get_by_role("timer")).to_have_text("0:01")
    button(page, "Stop").dblclick(delay=150)
    expect(page.get_by_role("link", name="Save a copy")).to_be_visible()
    page.evaluate("window.confirm = () => false")
    button(page, "Remove").click()
    expect(page.get_by_role("link", name="Save a copy")).to_be_visible()
    expect(button(page, "Record")).to_be_visible()


def test_the_form_cannot_be_changed_during_its_upload(page):
    page.goto("/new")
    page.set_input_files("[data-pick]", {"name": "a.wav", "mimeType": "audio/wav", "buffer": b"audio"})
    page.route("**/v1/screenings", lambda route: None)
    button(page, "Start screening").click()
    expect(page.get_by_label("Patient reference")).to_be_disabled()
    expect(page.locator("[data-pick]")).to_be_disabled()
    page.unroute_all(behavior="ignoreErrors")


def test_an_unforeseen_error_is_a_page(client, monkeypatch):
    monkeypatch.setattr(screenings, "count", None)
    response = client.get("/", headers={"Accept": "text/html"})
    assert (response.status_code, "This page cannot be shown" in response.text) == (500, True)
