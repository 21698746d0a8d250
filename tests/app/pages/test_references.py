"""References that differ only in case or spacing."""

from playwright.sync_api import expect

from tests.support.browser import button, page_of, uploaded
from tests.support.portal import screened
from tests.support.service import both_databases


@both_databases
def test_references_stay_exact_for_a_portal_which_can_ask_for_those_alike(api, client):
    for reference in ("PT 0300", "PT 0300", "pt\u00a0 0300", "PT 0301"):
        client.submit(b"audio", patient_ref=reference)
    assert client.get("/v1/screenings", params={"patient_ref": "pt0300"}).json()["items"] == []
    found = client.post("/v1/patients/search", json={"patient_ref": "PT 0300"}).json()
    assert [(each["screenings"], each["exact"]) for each in found] == [(2, True), (1, False)]


def test_the_pages_find_such_a_reference_and_ask_before_they_start_a_second_history(api, client, page):
    screened(api, client, patient_ref="PT-0300")
    page.goto("/")
    page.get_by_label("Patient reference").fill("pt- 0300")
    button(page, "Find").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("PT-0300")

    page.goto("/new")
    page.set_input_files("[data-pick]", {"name": "a.wav", "mimeType": "audio/wav", "buffer": b"audio"})
    page.get_by_label("Patient reference").fill("pt-0300")
    for choice in ("Go back", "Yes, use PT-0300 (screenings: 1)"):
        button(page, "Start screening").click()
        button(page, choice).click()
    address = uploaded(page)
    assert client.get(address).json()["patient_ref"] == "PT-0300"

    api.finish()
    page.goto(page_of(address))
    page.get_by_text("Correct the reference").click()
    page.get_by_label("Patient reference").fill("pt-0300")
    button(page, "Save correction").click()
    button(page, "No, pt-0300 is another patient").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("pt-0300")
    page.goto("/")
    page.get_by_label("Patient reference").fill("PT-0300")
    button(page, "Find").click()
    button(page, "pt-0300 (screenings: 1)").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("pt-0300")
