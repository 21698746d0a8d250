import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from typer.testing import CliRunner

from tests.support.portal import result
from tests.support.servers import until
from voxscreen.cli import app
from voxscreen.client import Client, Refused
from voxscreen.errors import BadInput


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / "[red] first.wav", tmp_path / "second.wav"]
    for path in paths:
        path.write_bytes(path.name.encode())
    return paths


@pytest.fixture
def submit(api, client):
    def run(*arguments):
        environment = {"VOXSCREEN_URL": api.url, "VOXSCREEN_API_KEY": client.key, "FORCE_COLOR": "1"}
        return CliRunner().invoke(app, ["submit", *map(str, arguments)], env=environment, catch_exceptions=False)

    return run


def listed(client):
    return client.get("/v1/screenings").json()["items"]


def test_each_file_is_a_patient_unless_they_are_joined(client, submit, files):
    printed = [json.loads(line) for line in submit(*files).stdout.splitlines()]
    assert [(line["file"], line["audio_files"]) for line in printed] == [(str(path), 1) for path in files]
    with pytest.raises(BadInput, match="--join"):
        submit(*files, "--patient-ref", "p")
    joined = json.loads(submit(*files, "--join", "--patient-ref", "p").stdout)
    assert (joined["patient_ref"], client.get(f"/v1/screenings/{joined['id']}/audio/1").text) == ("p", "second.wav")


@pytest.mark.parametrize(("voices", "status", "code"), [(0, "done", 0), (2, "needs_input", 3)])
def test_waiting_shows_progress_and_ends_with_the_screening(api, client, submit, files, voices, status, code):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(submit, files[0], "--wait")
        until(lambda: running.done() or len(api.app.state.parts.waiters))
        api.finish(result(), [{"id": "1", "turns": [], "speech_seconds": 9, "words": ""}] * voices)
    ended = running.result()
    assert (json.loads(ended.stdout)["status"], ended.exit_code) == (status, code)
    assert "[red] first.wav" in ended.stderr


@pytest.mark.parametrize("call", ["PATCH /v1/uploads", "POST /v1/screenings"])
def test_an_upload_whose_answer_is_lost_goes_on_and_is_stored_once(client, files, call):
    lost, notes = [httpx.ReadError("reset")], []

    def lose_the_first(response):
        if lost and f"{response.request.method} {response.url.path}".startswith(call):
            raise lost.pop()

    client.event_hooks["response"] = [lose_the_first]
    with files[1].open("rb") as file:
        screening = Client(client, 1, notes.append).upload([("audio", file)], {})
    assert [item["id"] for item in listed(client)] == [screening["id"]]
    assert client.get(f"/v1/screenings/{screening['id']}/audio/0").text == "second.wav"
    assert "Trying again in 1 s" in notes[0]


def test_a_refusal_or_a_wrong_address_is_explained(client, submit, files, receiver):
    receiver.status = 503
    for arguments, message in (
        (("--key", "vox_wrong"), "Send a valid key"),
        (("--turns", files[1]), "turns file"),
        (("--url", receiver.origin, "--retries", 0), "503, and not as voxscreen does"),
    ):
        with pytest.raises(Refused, match=message):
            submit(files[0], *arguments)
    assert client.get("/v1/uploads").json() == []
    with pytest.raises(BadInput, match="address must look like"):
        submit(files[0], "--url", "example")
