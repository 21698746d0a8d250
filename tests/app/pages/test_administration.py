"""Users, keys, several clinics and the audit trail."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.commands import command_line
from tests.support.portal import PASSWORD, add_user, screened, signed_in
from tests.support.service import both_databases
from voxscreen.errors import BadInput
from voxscreen.store.errors import Conflict


def shown_once(page):
    secret = page.get_by_role("dialog").locator("code").inner_text()
    button(page, "Done").click()
    return secret


def test_an_administrator_manages_users_and_keys(api, page):
    page.goto("/access")
    page.get_by_label("Name").fill("Ben")
    button(page, "Add user").click()
    ben = httpx.Client(base_url=api.url, trust_env=False)
    ben.post("/v1/session", json={"name": "ben", "password": shown_once(page)}).raise_for_status()
    page.get_by_label("Role of ben").select_option("reader")
    with page.expect_response("**/access"):
        button(page, "Save role").click()
    assert ben.get("/v1/session").json()["role"] == "reader"
    button(page, "Remove").click()
    expect(page.get_by_label("Role of ben")).to_have_count(0)
    assert ben.get("/v1/session").status_code == 401

    page.get_by_label("Who holds it").fill("<i>Portal</i>")
    button(page, "Create key").click()
    ben.headers["Authorization"] = f"Bearer {shown_once(page)}"
    assert ben.get("/v1/session").json()["role"] == "clinician"
    button(page, "Revoke").click()
    expect(page.get_by_role("listitem").filter(has_text="<i>Portal</i>")).to_contain_text("revoked")
    assert ben.get("/v1/session").status_code == 401


@both_databases
def test_an_administrator_cannot_reach_into_another_clinic_through_a_user(api, client, location):
    add_user(api.store, "ben", "South")
    assert client.post("/v1/users", json={"name": "ben", "role": "reader"}).json()["cause"] == "name_taken"
    command_line(location)("users", "add", "ben", "--clinic", "clinic", "--role", "reader")
    anna = signed_in(api)
    own, ben = (f"/v1/users/{each['id']}" for each in anna.get("/v1/users").json())
    assert [anna.post(f"{ben}/password").status_code, anna.delete(own).status_code] == [409, 409]
    assert anna.delete(ben).status_code == 204
    assert signed_in(api, "ben", new=False).get("/v1/session").json()["clinic"] == "South"


def test_a_page_that_was_opened_in_one_clinic_saves_nothing_in_another(api, client, page, location):
    south = api.client("South")
    command_line(location)("users", "add", "anna", "--clinic", "South", "--role", "clinician")
    page.goto("/new")
    page.set_input_files("[data-pick]", {"name": "a.wav", "mimeType": "audio/wav", "buffer": b"audio"})
    stale = page.request.get("/v1/session").json()["csrf_token"]
    other_tab = page.context.new_page()
    other_tab.goto("/")
    button(other_tab, "Switch").click()
    expect(other_tab.get_by_role("contentinfo")).to_contain_text("South")
    button(page, "Start screening").click()
    expect(page.locator(".problem")).to_contain_text("switched to another clinic")
    assert page.request.delete("/v1/screenings?patient_ref=p", headers={"X-CSRF-Token": stale}).status == 403
    assert south.get("/v1/screenings").json()["items"] == []


def test_an_auditor_finds_who_saw_a_patient_and_sees_nothing_of_them(api, client, visitor):
    address, _ = (screened(api, client, patient_ref=name) for name in ("PT-1", "PT-2"))
    client.get(address, headers={"X-On-Behalf-Of": "Dr <b>Ros%C3%A0"})
    add_user(api.store, role="auditor")
    visitor.request.post("/v1/session", data={"name": "anna", "password": PASSWORD})
    visitor.goto("/")
    expect(visitor.get_by_role("navigation").get_by_role("link")).to_have_text(["Audit trail", "Settings"])
    visitor.get_by_label("Patient reference").fill("PT-1")
    button(visitor, "Find").click()
    visitor.wait_for_url(re.compile("patient_of="))
    expect(visitor.locator("tbody tr")).to_contain_text(["Read a screening", "Uploaded"])
    visitor.get_by_label("Who").fill("Dr <b>Rosà")
    button(visitor, "Filter").click()
    expect(visitor.locator("tbody tr")).to_have_count(1)
    assert "PT-1" not in visitor.url + visitor.content()


def test_an_entry_is_signed_for_the_clinician_whom_a_portal_names_and_a_user_cannot_name_another(api, client):
    address, header = screened(api, client), {"X-On-Behalf-Of": "Dr Rosà".encode()}
    review = client.put(f"{address}/review", json={"decision": "agree"}, headers=header).json()["review"]
    assert (review["by"], review["on_behalf_of"]) == (client.key[:12], "Dr Rosà")
    assert "Dr Rosà" in client.get(f"{address}/fhir").text
    review = signed_in(api).put(f"{address}/review", json={"decision": "agree"}, headers=header).json()["review"]
    assert review["on_behalf_of"] is None


@both_databases
def test_a_clinic_is_renamed_with_all_it_has_and_removed_only_while_it_is_empty(api, client, location):
    run, address = command_line(location), screened(api, client, patient_ref="p")
    api.client("South")
    with pytest.raises(BadInput, match="There is a clinic"):
        run("clinics", "rename", "clinic", "south")
    run("clinics", "rename", "clinic", "North")
    assert client.get("/v1/session").json()["clinic"] == "North"
    assert len(client.get("/v1/screenings?patient_ref=p").json()["items"]) == 1
    with pytest.raises(Conflict, match="screenings: 1"):
        run("clinics", "remove", "North")
    client.delete(address)
    add_user(api.store, clinic="North")
    browser = signed_in(api, new=False)
    run("clinics", "remove", "North")
    assert {each.get("/v1/session").status_code for each in (client, browser)} == {401}
    assert ("North" in run("clinics", "list"), "clinic_removed" in run("audit", "--all")) == (False, True)
    assert api.client("North").actor.clinic_id != client.actor.clinic_id
