import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import pytest

from tests.support.rows import recordings_in_vault
from tests.support.service import both_databases

TURNS = b"start,end,speaker\n0,4,clinician\n4,30,patient\n"
PART = b'--b\r\nContent-Disposition: form-data; name="audio"; filename="a.wav"\r\n\r\n'
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}


def answer_to_unfinished(api, key, body=b"", length=10**6):
    """Begin an upload, never finish it, and return the status of the answer."""
    framing = f"Content-Length: {length}" if length else "Transfer-Encoding: chunked"
    head = f"POST /v1/screenings HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {key}\r\n{framing}\r\n"
    with socket.create_connection(("127.0.0.1", api.port), timeout=20) as connection:
        connection.sendall(f"{head}Content-Type: {MULTIPART['Content-Type']}\r\n\r\n".encode())
        connection.sendall(body if length else b"%x\r\n%s\r\n" % (len(body), body))
        response = HTTPResponse(connection)
        response.begin()
    assert response.getheader("Content-Type") == "application/problem+json"
    return response.status


@both_databases
def test_an_upload_is_queued_with_its_files_in_order_and_its_options(api, client):
    response = client.upload(b"first", b"second", patient_ref=" Niccolò ", turns=TURNS, clinician_voice=b"voice")
    screening = response.json()
    assert response.status_code == 202
    assert response.headers["Location"] == f"/v1/screenings/{screening['id']}"
    assert (screening["status"], screening["patient_ref"], screening["result"]) == ("queued", "Niccolò", None)
    job = api.finish()
    with job.recording.open(api.store.blobs) as reader:
        parts = [(part.name, reader.part(part).read()) for part in job.recording.layout.parts]
    assert parts == [("audio", b"first"), ("audio", b"second"), ("clinician_voice", b"voice")]
    assert job.submission.turns == [(4, 30)]


def test_fields_that_a_browser_sends_empty_are_absent(api, client):
    unchosen = b'--b\r\nContent-Disposition: form-data; name="%s"; filename=""\r\n\r\n\r\n'
    body = PART + b"audio\r\n" + unchosen % b"turns" + unchosen % b"clinician_voice"
    body += b'--b\r\nContent-Disposition: form-data; name="patient_speech"\r\n\r\n\r\n--b--\r\n'
    assert client.post("/v1/screenings", content=body, headers=MULTIPART).status_code == 202
    submission = api.finish().submission
    assert (submission.turns, submission.patient_speech, len(submission.layout.parts)) == (None, "auto", 1)


def test_a_bad_form_is_refused_with_its_cause_and_leaves_nothing(api, client):
    refusals = [
        (client.upload(patient_ref="p"), 422, "`audio` is missing"),
        (client.post("/v1/screenings", files={"audio": (None, "visit.wav")}), 422, "-F audio=@FILE"),
        (client.upload(b"a", patient_speach="all"), 422, "'patient_speach' is unknown"),
        (client.upload(b"a", patient_speech="loudest"), 422, "auto, all, left, right"),
        (client.upload(b"a", patient_ref="p" * 201), 422, "longer than 200"),
        (client.upload(b"a", patient_ref=b"\xff"), 422, "not UTF-8"),
        (client.upload(b"a", turns=b"start,end,speaker\n9,4,patient\n"), 422, "before it starts"),
        (client.upload(b"a", turns=b"start,end,speaker\n0,4,anna\n"), 422, "no turn by `patient`"),
        (client.upload(b"a", turns=b""), 422, "turns file"),
        (client.upload(b"a", turns=bytes(3 * 2**20)), 413, "`turns` is larger"),
        (client.upload(b"a", patient_speech="all", clinician_voice=b"v"), 422, "Leave one of them out"),
        (client.post("/v1/screenings", files=[("turns", TURNS)] * 2), 422, "sent twice"),
        (client.post("/v1/screenings", json={"audio": "a"}), 415, "multipart/form-data"),
        (client.post("/v1/screenings", content=PART + b"half a rec", headers=MULTIPART), 400, "incomplete"),
        (client.post("/v1/screenings", content=b"--b\r\n\x00\r\n\r\n", headers=MULTIPART), 400, "well-formed"),
    ]
    for response, status, cause in refusals:
        assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json"), cause
        assert cause in response.json()["detail"]
    assert client.get("/v1/screenings").json()["items"] == []
    assert not recordings_in_vault(api.store)


def test_refusals_do_not_wait_for_the_body(start_api):
    api = start_api(max_upload_bytes=10**6, max_files=2, max_queued=1, upload_timeout_s=600)
    client = api.client()
    assert answer_to_unfinished(api, "no key") == 401
    assert answer_to_unfinished(api, api.client(role="reader").key) == 403
    assert answer_to_unfinished(api, client.key, length=10**6 + 1) == 413
    assert answer_to_unfinished(api, client.key, PART + bytes(10**6), length=None) == 413
    assert answer_to_unfinished(api, client.key, (PART + b"audio\r\n") * 3) == 413
    client.submit(b"fills the queue")
    assert answer_to_unfinished(api, client.key) == 429


def test_a_stalled_upload_times_out(start_api):
    api = start_api(upload_timeout_s=0.2)
    assert answer_to_unfinished(api, api.client().key, PART + b"audio") == 408


def test_other_routes_take_small_bodies_only(client):
    address = client.submit(b"audio")
    assert client.post(f"{address}/patient", json={"voice": "1" * 10**5}).status_code == 413


@both_databases
def test_the_queue_limit_holds_in_a_race_and_for_each_clinic_alone(start_api):
    api = start_api(max_queued=3)
    client = api.client()
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(client.upload, [b"audio"] * 8))
    assert sorted(response.status_code for response in responses) == [202] * 3 + [429] * 5
    assert all("Retry-After" in response.headers for response in responses)
    assert len(recordings_in_vault(api.store)) == 3
    assert api.client("another").upload(b"audio").status_code == 202


@both_databases
def test_a_repeated_idempotency_key_returns_the_first_screening_in_a_race_and_on_a_full_queue(start_api):
    api = start_api(max_queued=1)
    client, headers = api.client(), {"Idempotency-Key": "visit 7"}
    with ThreadPoolExecutor(8) as pool:
        addresses = set(pool.map(lambda _: client.submit(b"audio", headers=headers), range(8)))
    assert len(addresses) == len(recordings_in_vault(api.store)) == 1
    assert api.client("another").submit(b"audio", headers=headers) not in addresses


@pytest.mark.parametrize(
    ("audio", "fields"),
    [((b"ab", b"C"), {}), ((b"a", b"bc"), {}), ((b"c", b"ab"), {}), ((b"ab", b"c"), {"patient_ref": "another"})],
)
def test_an_idempotency_key_is_refused_with_a_different_upload(client, audio, fields):
    headers = {"Idempotency-Key": "visit 7"}
    client.submit(b"ab", b"c", headers=headers)
    response = client.upload(*audio, headers=headers, **fields)
    assert response.status_code == 422
    assert "different upload" in response.json()["detail"]
