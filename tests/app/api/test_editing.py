"""Two people who change one screening."""

import pytest

from tests.support.portal import screened

CHANGES = [
    ("PUT", "/review", {"decision": "agree"}),
    ("PUT", "/confirmation", {"phq9": 3}),
    ("DELETE", "/confirmation", None),
    ("PUT", "/consent", None),
    ("DELETE", "/consent", None),
    ("PATCH", "", {"age": 40}),
]


@pytest.mark.parametrize(("method", "path", "body"), CHANGES)
def test_a_change_is_refused_if_the_screening_is_not_as_its_author_saw_it(api, client, method, path, body):
    seen = client.get(address := screened(api, client)).headers["ETag"]
    latest = client.put(f"{address}/confirmation", json={"diagnosis": "depression"}, headers={"If-Match": seen})
    before = client.get(address)
    assert before.headers["ETag"] == latest.headers["ETag"]
    assert client.request(method, address + path, json=body, headers={"If-Match": seen}).status_code == 412
    assert client.get(address).json() == before.json()
    done = client.request(method, address + path, json=body, headers={"If-Match": f"W/{latest.headers['ETag']}"})
    assert (done.is_success, done.headers["ETag"]) == (True, client.get(address).headers["ETag"])


def test_replaced_and_removed_entries_are_kept_once(api, client):
    address = screened(api, client)
    for note, phq9 in (("first", 1), ("first", 1), ("second", 2)):
        client.put(f"{address}/review", json={"decision": "agree", "note": note})
        client.put(f"{address}/confirmation", json={"phq9": phq9})
    client.delete(f"{address}/confirmation")
    added = client.get(address).json()["followup"]
    assert [each["note"] for each in added["replaced_reviews"]] == ["first"]
    assert [each["phq9"] for each in added["replaced_confirmations"]] == [1, 2]


def test_a_screening_that_has_changed_is_not_erased(api, client):
    seen = client.get(address := screened(api, client)).headers["ETag"]
    latest = client.patch(address, json={"patient_ref": "another"}).headers["ETag"]
    assert [client.delete(address, headers={"If-Match": tag}).status_code for tag in (seen, latest)] == [412, 204]
