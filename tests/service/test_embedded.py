"""`voxscreen serve` on its own, with real models."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from uuid import UUID

import numpy as np
import psutil
import pytest

import voxscreen
from tests.support import faults
from tests.support.deployment import VOXSCREEN, Deployment
from tests.support.rows import bytes_on_disk, row_of
from tests.support.servers import program, until
from tests.support.service import skip_if_missing
from tests.support.speech import interview, speak, wav
from voxscreen import demo, timeline


@pytest.fixture
def client(embedded, request):
    return embedded.client(request.node.name)


def share_of(turns, truth):
    turns = [tuple(turn) for turn in turns]
    return timeline.total(timeline.intersect(turns, truth)) / timeline.total(turns)


def test_an_upload_gets_the_result_that_score_prints(embedded, client, sample):
    printed = json.loads(embedded.run("score", demo.SAMPLE, "--model", demo.BUNDLE, "--json").stdout)
    assert printed["outcome"] == "demo_only"
    assert client.screen(sample)["result"] | {"file": str(demo.SAMPLE)} == printed


def test_the_api_process_loads_no_machine_learning(embedded):
    assert not [lib.path for lib in embedded.api.memory_maps() if re.search("torch|libav|numpy", lib.path)]


def test_several_files_are_joined_in_order(client):
    samples = speak(30)
    whole = client.screen(wav(samples), patient_speech="all")["result"]
    joined = client.screen(*map(wav, np.array_split(samples, 3)), patient_speech="all")["result"]
    assert joined["mean_logit"] == pytest.approx(whole["mean_logit"])


@pytest.mark.parametrize("audio", [b"", b"a letter, not a recording"])
def test_unreadable_audio_is_accepted_and_ends_unscorable(client, audio):
    screening = client.screen(audio)
    assert (screening["status"], screening["outcome"]) == ("done", "unscorable")
    assert screening["result"]["reasons"][0]["code"] == "unreadable_audio"


def test_two_voices_wait_for_a_person_who_may_change_their_mind(client):
    samples, patient, _ = interview()
    address = client.submit(wav(samples))
    asking = client.settled(address)
    assert asking["status"] == "needs_input"
    wrong, right = sorted(asking["voices"], key=lambda voice: share_of(voice["turns"], patient))
    for voice in (wrong, right):
        client.post(f"{address}/patient", json={"voice": voice["id"]}).raise_for_status()
        result = client.settled(address)["result"]
        assert [each["id"] for each in result["voices"] if each["role"] == "patient"] == [voice["id"]]
    assert share_of(result["patient_turns"], patient) > 0.93


def test_a_voice_is_checked_as_it_is_enrolled_and_the_result_names_it(embedded, client):
    samples, patient, clinician = interview()
    before = set(embedded.store.settings.data_dir.glob("vault/clinicians-*"))
    refused = client.post("/v1/clinicians", data={"name": "Room 1"}, files={"audio": wav(samples)})
    assert (refused.status_code, "two people" in refused.json()["detail"]) == (422, True)
    assert set(embedded.store.settings.data_dir.glob("vault/clinicians-*")) == before
    client.post("/v1/clinicians", data={"name": "Room 1"}, files={"audio": wav(clinician)}).raise_for_status()
    result = client.screen(wav(samples), clinician="Room 1")["result"]
    assert share_of(result["patient_turns"], patient) > 0.93
    assert {voice["role"]: voice["name"] for voice in result["voices"]} == {"clinician": "Room 1", "patient": None}


def test_nothing_about_a_patient_reaches_the_disk_the_logs_or_the_metrics_in_clear(embedded, client):
    audio, reference = wav(speak(30)), "patient-4711"
    middle = audio[len(audio) // 2 :][:4096]
    in_flight = []

    def body():
        yield b'--b\r\nContent-Disposition: form-data; name="audio"; filename="%s.wav"\r\n\r\n' % reference.encode()
        yield audio
        nameless = Path(f"/proc/{embedded.api.pid}/fd").iterdir
        in_flight.extend(
            until(
                lambda: [
                    fd.read_bytes()
                    for fd in nameless()
                    if "(deleted)" in str(fd.readlink()) and fd.stat().st_size > len(audio) * 0.6
                ],
                ignoring=[FileNotFoundError],
            )
        )
        yield b'\r\n--b\r\nContent-Disposition: form-data; name="patient_ref"\r\n\r\n%s\r\n--b--' % reference.encode()

    headers = {"Content-Type": "multipart/form-data; boundary=b", "Idempotency-Key": reference}
    result = client.post("/v1/screenings?wait=120", content=body(), headers=headers).json()["result"]
    client.get("/v1/screenings", params={"patient_ref": reference}).raise_for_status()
    client.post("/v1/clinicians", data={"name": reference}, files={"audio": audio}).raise_for_status()
    found = b"".join([bytes_on_disk(embedded.folder), client.get("/metrics").content, *in_flight])
    for secret in (middle, reference.encode(), result["segments"][0]["transcript"][:24].encode(), client.key.encode()):
        assert secret not in found


def test_every_line_of_the_log_is_json_and_a_request_can_be_followed(embedded, client, sample):
    response = client.upload(sample)
    client.settled(address := response.headers["Location"])
    assert embedded.logged("Accepted", address)[0]["request_id"] == response.headers["X-Request-ID"]
    assert set(until(lambda: embedded.logged("Scored", address))[0]["seconds"]) >= {"decoding", "scoring"}
    assert all(json.loads(line)["level"] for line in embedded.log_text().splitlines())


def test_a_vault_that_cannot_be_read_for_a_while_costs_the_job_no_attempt(embedded, client, sample, tmp_path):
    _, scorer = faults.hang(embedded, client.submit(sample))
    screening = client.upload(sample).json()["id"]
    file = embedded.store.settings.data_dir / "vault" / f"screenings-{screening}"
    file.rename(tmp_path / "aside")
    file.mkdir()
    scorer.resume()
    until(lambda: embedded.logged("Attempt failed", screening))
    file.rmdir()
    (tmp_path / "aside").rename(file)
    assert client.settled(f"/v1/screenings/{screening}")["outcome"] == "demo_only"
    assert row_of(embedded.store, UUID(screening)).failures == 0


def test_doctor_passes_a_sound_installation_and_names_what_is_wrong(embedded, tmp_path):
    sound = embedded.run("doctor")
    verdicts = {line.split()[1]: line.split()[0] for line in sound.stdout.splitlines()}
    assert sound.returncode == 0
    assert verdicts.keys() == {"database", "key", "rows", "storage", "vault", "broker", "workers", "gpu", "models"}
    assert (verdicts["workers"], verdicts["models"]) == ("ok", "warn")
    keyless = embedded.run("doctor", key_dir=tmp_path)
    assert keyless.returncode == 1
    assert re.match("FAIL key .* is missing .* VOXSCREEN_KEY_DIR", keyless.stdout)


def test_a_job_survives_kill_9_and_then_a_shutdown_lets_it_finish(embedded, sample, tmp_path):
    expected = embedded.client().screen(sample)["result"]
    with Deployment(tmp_path, lease_s=3) as deployment:
        deployment.start_api()
        client = deployment.client()
        address = client.submit(sample)
        faults.kill(deployment, faults.hang(deployment, address)[0])
        _, scorer = faults.hang(deployment, address, attempt=2)
        waiting = client.submit(sample)
        deployment.api.terminate()
        until(lambda: deployment.probe("/healthz") is None)
        scorer.resume()
        assert deployment.api.wait(60) == 0
        deployment.start_api()
        assert client.get(address).json()["result"] == expected
        assert client.get(waiting).json()["status"] == "queued"


def test_a_full_disk_refuses_uploads_and_loses_none_that_it_accepted(sample, tmp_path):
    with Deployment(tmp_path) as deployment:
        client = deployment.client()
        inside = faults.start_on_a_small_disk(deployment)
        address = client.submit(sample)
        _, scorer = faults.hang(deployment, address)
        faults.fill(inside)
        refused = client.upload(sample)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
        scorer.resume()
        until(lambda: deployment.probe("/healthz") and scorer.status() == psutil.STATUS_SLEEPING)
        (inside / "filler").unlink()
        assert client.settled(address)["result"] == client.screen(sample)["result"] is not None
        assert len(list(inside.glob("vault/screenings-*"))) == 2


def test_the_demos_curl_line_works_from_an_awkward_path_and_after_a_pull_nothing_is_contacted(embedded, tmp_path):
    with skip_if_missing():
        strace, _ = program("strace"), program("curl")
    assert embedded.run("models", "pull").returncode == 0
    site = tmp_path / "Jo's files, 2; new"
    shutil.copytree(Path(voxscreen.__file__).parent, site / "voxscreen")
    trace = [strace, "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", tmp_path / "calls"]
    environment = embedded.environment() | {"PYTHONPATH": str(site), "TMPDIR": str(tmp_path), "PYTHONUNBUFFERED": "1"}
    command = [*trace, *VOXSCREEN, "demo", "--port", "0"]
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            curl = next(line for line in process.stdout if line.startswith("curl"))
            answer = subprocess.run(shlex.split(curl), capture_output=True, env={"PATH": os.environ["PATH"]})
        finally:
            os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
    assert "files, 2; new" in curl
    assert json.loads(answer.stdout)["result"]["outcome"] == "demo_only"
    assert not [call for call in (tmp_path / "calls").read_text().splitlines() if "AF_INET" in call]
    assert not list(tmp_path.glob("voxscreen-demo-*"))
