"""What a clinician does, in a browser."""

import io
import re
from uuid import UUID

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from tests.support.browser import button, listen, page_of, places_played, uploaded
from tests.support.portal import PASSWORD, activate_model, add_user, result, screened
from tests.support.rows import spoil
from voxscreen.models.audio.decode import decode
from voxscreen.store import queue
from voxscreen.store.tables import BrowserSession


def sign_in(page, password=PASSWORD):
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type("anna")
    page.keyboard.press("Tab")
    page.keyboard.type(f"{password}\n")


def test_signing_in_by_keyboard_leads_to_the_page_that_was_asked_for(api, visitor):
    add_user(api.store)
    visitor.goto("/?show=reviewed&zone=Europe/Rome")
    sign_in(visitor, "wrong")
    expect(visitor.get_by_role("alert")).to_contain_text("The name or the password is wrong")
    visitor.reload()
    sign_in(visitor)
    expect(visitor.get_by_label("Show")).to_have_value("reviewed")
    button(visitor, "Italiano").click()
    button(visitor, "Esci").click()
    visitor.wait_for_url("/sign-in")
    visitor.goto("/")
    expect(visitor.get_by_role("heading")).to_have_text("Accedi")


def test_the_sample_goes_through_its_stages_to_a_demo_result(api, client, page, sample):
    page.goto("/new")
    button(page, "Use the sample recording").click()
    expect(page.get_by_text("Sample recording (synthetic speech)")).to_be_visible()
    button(page, "Start screening").click()
    assert client.get(f"{uploaded(page)}/audio/0").content == sample
    stage = page.locator("[aria-current=step]")
    expect(stage).to_have_text("Waiting its turn")
    with api.store.write() as tx:
        claim = queue.claim(tx, 30)
        queue.renew(tx, claim, 30, stage="scoring", fraction=0.5)
    expect(stage).to_have_text("Transcribing and scoring")
    expect(page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
    with api.store.write() as tx:
        queue.release(tx, claim, delay_s=0)
    api.finish(result("demo_only"))
    expect(page.get_by_text("DEMO RESULT")).to_be_visible()


def test_dropped_files_go_up_in_the_order_shown_with_the_forms_choices(api, client, page):
    client.post("/v1/clinicians", data={"name": "Anna"}, files={"audio": b"voice"})
    page.goto("/new")
    button(page, "Start screening").click()
    expect(page.get_by_role("alert")).to_have_text("Add a recording first.")
    dropped = page.evaluate_handle(
        "names => names.reduce((all, name) => (all.items.add(new File([name], name)), all), new DataTransfer())",
        ["part 10", "part 9", "<i>other</i>", "part 1"],
    )
    page.dispatch_event("[data-drop]", "drop", {"dataTransfer": dropped})
    expect(page.locator(".files [data-name]")).to_have_text(["<i>other</i>", "part 1", "part 9", "part 10"])
    button(page, "Remove").first.click()
    button(page, "Move up").last.click()
    page.get_by_label("Patient reference").fill("Zoë <b>")
    page.get_by_label("Who is heard").select_option("all")
    button(page, "Start screening").click()
    address = uploaded(page)
    assert [client.get(f"{address}/audio/{index}").text for index in range(3)] == ["part 1", "part 10", "part 9"]
    expect(page.get_by_role("heading", level=1)).to_have_text("Zoë <b>")
    submission = api.finish().submission
    assert (submission.patient_speech, submission.clinician_id) == ("all", None)


def test_a_recording_outlives_a_broken_connection_and_an_ended_session(api, client, page):
    page.goto("/new")
    button(page, "Record").click()
    expect(page.get_by_label("Microphone level")).not_to_have_js_property("value", -60)
    expect(page.get_by_role("timer")).to_have_text(re.compile("0:0[2-9]"))
    button(page, "Stop").click()
    expect(page.get_by_role("link", name="Save a copy")).to_be_visible()

    keys = []
    page.on("request", lambda request: keys.append(request.headers.get("idempotency-key")))
    page.route("**/v1/screenings", lambda route: route.abort(), times=1)
    button(page, "Start screening").click()
    expect(page.locator(".problem")).to_contain_text("The service cannot be reached")
    expect(page.get_by_text("The recording is still here")).to_be_visible()
    with api.store.write() as tx:
        tx.execute(delete(BrowserSession))
    button(page, "Start screening").click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Sign in in a new tab").click()
    opened.value.wait_for_load_state()
    sign_in(opened.value)
    opened.value.wait_for_url("/")
    button(page, "Start screening").click()
    address = uploaded(page)
    first, second = filter(None, keys)
    assert first == second

    audio = decode([io.BytesIO(client.get(f"{address}/audio/0").content)], max_s=60)
    assert (audio.seconds > 1.5, audio.samples.any(), audio.warnings) == (True, True, [])
    api.finish(result(logits=(1, 2), segment_s=0.9))
    listen(page)
    page.locator(".segment").last.click()
    assert places_played(page)[0] == pytest.approx(1, abs=0.15)


def test_an_enrolled_voice_is_chosen_for_its_owner(api, client, page):
    client.post("/v1/clinicians", data={"name": "Room 1"}, files={"audio": b"voice"})
    page.goto("/settings")
    page.set_input_files("[data-pick]", {"name": "me.wav", "mimeType": "audio/wav", "buffer": b"my voice"})
    button(page, "Enrol voice").click()
    expect(button(page, "Remove")).to_have_count(2)
    expect(page.locator("ul.files [data-name]")).to_have_text(["Room 1", "anna"])
    page.goto("/new")
    expect(page.locator("[name=clinician] :checked")).to_have_text("anna")


def test_a_result_is_reviewed_confirmed_consented_to_found_and_erased(api, client, page, tmp_path):
    address = screened(api, client, result(model=activate_model(api.store, tmp_path / "bundle")), patient_ref="P 7/1")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto("/settings")
    page.get_by_label("Prevalence in percent").fill("10")
    button(page, "Save prevalence").click()
    expect(page.get_by_text("Stated as 10%")).to_be_visible()
    page.goto("/")
    page.get_by_role("region", name="To review").get_by_role("link").click()
    expect(page.get_by_text("21 to 43 in 100")).to_be_visible()

    page.get_by_label("I override it").check()
    page.get_by_label("Your assessment").select_option("negative")
    page.get_by_label("Note").fill("Hoarse </textarea>")
    button(page, "Save review").click()
    expect(page.get_by_role("region", name="Positive screen")).to_contain_text("Clinician's assessment: negative")
    page.get_by_text("Record a diagnosis").click()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Give a diagnosis")
    page.get_by_label("PHQ-9 score").fill("0")
    button(page, "Save").click()
    expect(page.get_by_text("PHQ-9: 0")).to_be_visible()
    button(page, "Record consent").click()
    expect(button(page, "Withdraw consent")).to_be_visible()
    added = client.get(address).json()["followup"]
    assert (added["review"]["note"], added["consent"]["by"]) == ("Hoarse </textarea>", "user:anna")

    page.goto("/")
    page.get_by_label("Patient reference").fill("P 7/1")
    button(page, "Find").click()
    withdraw = page.get_by_role("button", name="Withdraw research consent")
    withdraw.click()
    expect(withdraw).to_be_hidden()
    page.get_by_role("rowheader").get_by_role("link").click()
    button(page, "Erase this screening").click()
    expect(page.get_by_text("There are no screenings yet")).to_be_visible()
    assert not [url for url in addresses if "patient_ref" in url or "7%2F1" in url]


def test_a_damaged_screening_stays_in_the_worklist_until_it_is_erased(api, client, page):
    sound, damaged = (screened(api, client, patient_ref="p-7") for _ in range(2))
    spoil(api.store, UUID(damaged[-36:]))
    page.goto(f"{page_of(sound)}/history")
    expect(page.get_by_role("heading", level=1)).to_have_text("p-7")
    page.goto("/")
    expect(page.get_by_role("link", name="p-7")).to_have_count(1)
    page.get_by_role("link", name="Damaged record").click()
    expect(page.get_by_text("cannot be read")).to_be_visible()
    button(page, "Erase this screening").click()
    page.wait_for_url("/")
    expect(page.get_by_role("link", name="Damaged record")).to_have_count(0)


def test_the_patients_voice_is_heard_and_chosen(api, client, page, sample):
    voices = [{"id": str(n), "turns": [(10 * n, 10 * n + 9)], "speech_seconds": 9, "words": "Well"} for n in (1, 2)]
    page.goto(page_of(screened(api, client, result("unscorable"), sample, voices=voices)))
    button(page, "Listen to voice 2").click()
    expect(page.locator("audio")).to_have_js_property("readyState", 4)
    assert 20 <= page.evaluate("document.querySelector('audio').currentTime") < 30
    page.get_by_role("radio", name="Voice 2").check()
    button(page, "Score this voice").click()
    expect(page.get_by_text("Waiting its turn").first).to_be_visible()
    assert [voice.role for voice in api.finish().submission.voices] == ["other", "patient"]


def test_a_wrong_choice_is_changed_from_the_result_and_a_split_voice_is_joined(api, client, page):
    roles = ("patient", "other", "other")
    voices = [{"id": f"{n + 1}", "turns": [(n, n + 1)], "speech_seconds": 25, "role": roles[n]} for n in range(3)]
    page.goto(page_of(screened(api, client, result(voices=voices))))
    expect(page.get_by_text("Voice 2, speaks for 0:25: left out")).to_be_visible()
    page.get_by_text("Listen, or choose another voice").click()
    for number, ticked in enumerate((False, True, True), start=1):
        page.get_by_role("checkbox", name=f"Voice {number}").set_checked(ticked)
    page.get_by_role("button", name="Score again").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    assert [voice.role for voice in api.finish().submission.voices] == ["other", "patient", "patient"]
