import re

from playwright.sync_api import expect

from tests.support.browser import button, page_of
from tests.support.portal import result, screened


def test_a_clinic_sets_its_language_records_a_visit_and_sees_who_awaits_a_label(api, client, page):
    page.goto("/settings")
    page.get_by_label("Language spoken").select_option(label="German")
    button(page, "Save language").click()
    expect(page.locator("strong", has_text="German")).to_be_visible()
    page.get_by_role("link", name="Model").click()
    expect(page.get_by_role("heading", name="No model is in use")).to_be_visible()

    page.goto("/new")
    page.locator("[data-pick]").set_input_files({"name": "a.wav", "mimeType": "audio/wav", "buffer": b"audio"})
    for label, value in {"Patient reference": "p1", "Day of the interview": "2025-03-04", "Age": "47"}.items():
        page.get_by_label(re.compile(rf"^\s*{label}")).fill(value)
    button(page, "Start screening").click()
    page.wait_for_url("**/screenings/*")
    api.finish(result("collected"))
    expect(page.get_by_role("heading", name="Collected")).to_be_visible()
    expect(page.get_by_text("4 Mar 2025")).to_be_visible()
    expect(button(page, "Save review")).to_have_count(0)
    button(page, "Record consent").click()
    expect(page.get_by_text("Given.")).to_be_visible()
    (screening,) = client.get("/v1/screenings").json()["items"]
    assert (screening["language"], screening["age"], screening["sex"]) == ("de", 47, None)

    page.get_by_role("link", name="Corpus").click()
    page.get_by_role("link", name="p1").click()
    page.wait_for_load_state()
    page.get_by_label("PHQ-9 score").fill("14")
    button(page, "Save").click()
    expect(page.get_by_text("PHQ-9: 14")).to_be_visible()
    page.get_by_role("link", name="Corpus").click()
    expect(page.get_by_role("row", name="By a PHQ-9 of 10 or more 1 0")).to_be_visible()
    expect(page.get_by_role("link", name="p1")).to_have_count(0)


def test_a_correction_sends_only_what_was_changed(api, client, page):
    address = screened(api, client, patient_ref="pl", recorded_at="2025-03-04T09:30:00Z", age="47")
    page.goto(page_of(address))
    client.patch(address, json={"sex": "male"})
    page.get_by_text("Correct the reference or the details").click()
    page.get_by_label("Patient reference").fill("p1")
    button(page, "Save correction").click()
    expect(page.get_by_role("alert")).to_contain_text("This has changed")
    button(page, "Save correction").click()
    expect(page.get_by_role("heading", name="p1")).to_be_visible()
    found = client.get(address).json()
    assert (found["recorded_at"], found["sex"], found["age"]) == ("2025-03-04T09:30:00Z", "male", 47)
