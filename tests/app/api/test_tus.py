"""Resumable uploads."""

import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import httpx
import pytest
from tusclient.client import TusClient

from tests.support.deployment import Deployment
from tests.support.rows import bytes_on_disk
from tests.support.servers import Redis, node_with, until
from tests.support.service import both_databases, skip_if_missing
from tests.support.tus import BYTES, TUS, begin, create, finished, offset_of, patch
from voxscreen.store.uploads import CHUNK_BYTES
from voxscreen.worker.sweeper import sweep

DATA = random.Random(0).randbytes(CHUNK_BYTES + 300_000)
JAVASCRIPT = """
const [endpoint, key, path] = process.argv.slice(1);
const upload = new (require("tus-js-client").Upload)(require("fs").readFileSync(path), {
  endpoint, headers: { Authorization: `Bearer ${key}` }, chunkSize: 50_000, uploadLengthDeferred: true,
  metadata: { filename: "Zoë.wav" }, retryDelays: Array(600).fill(100), overridePatchMethod: true,
  onError: (error) => { throw error; }, onSuccess: () => console.log(upload.url),
});
upload.start();
"""


def audio_of(client, *uploads, **options):
    response = client.post("/v1/screenings", files=[("upload", (None, each)) for each in uploads], **options)
    assert response.status_code == 202, response.text
    return [client.get(f"{response.headers['Location']}/audio/{index}").content for index in range(len(uploads))]


def chunks_in_vault(store):
    return list((store.settings.data_dir / "vault").glob("chunks-*"))


@both_databases
def test_uploads_are_encrypted_as_they_arrive_and_become_one_screening_in_order(api, client):
    first, second = finished(client, DATA), begin(client, patient_ref="secret name")
    assert patch(client, second, 0, b"plain words ").headers["Upload-Offset"] == "12"
    stored = bytes_on_disk(api.store.settings.data_dir)
    assert not [text for text in (DATA[:32], DATA[-32:], b"plain words", b"secret name", b"c2VjcmV0") if text in stored]
    assert client.upload(upload=second).status_code == 409
    assert patch(client, second, 12, b"end", length=15).status_code == 204
    assert audio_of(client, second[-36:], f"{api.url}{first}") == [b"plain words end", DATA]
    sweep(api.store)
    assert (client.get("/v1/uploads").json(), chunks_in_vault(api.store)) == ([], [])


def test_a_repeat_gets_the_same_screening_however_its_bytes_come(client):
    address, key = finished(client, b"audio"), {"Idempotency-Key": "k"}
    repeats = [{"upload": address}, {"upload": address}, {"upload": finished(client, b"audio")}, {"audio": b"audio"}]
    assert len({client.upload(headers=key, **fields).json()["id"] for fields in repeats}) == 1
    assert client.get("/v1/uploads").json() == []
    assert client.upload(upload=address).json()["cause"] == "upload_gone"
    assert client.upload(upload=finished(client, b"other"), headers=key).status_code == 422


@both_databases
def test_racing_requests_store_each_byte_once_and_make_one_screening(client):
    address = begin(client, 5)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: patch(client, address, 0, b"audio").status_code, range(4))) == [
            204,
            *[409] * 3,
        ]
        assert sorted(pool.map(lambda _: client.upload(upload=address).status_code, range(4))) == [202, *[422] * 3]


def test_a_refused_form_leaves_the_upload_for_another_try(client):
    address = finished(client, b"audio")
    assert client.upload(upload=address, age="old").status_code == 422
    assert client.upload(b"audio", upload=address).status_code == 422
    assert audio_of(client, address) == [b"audio"]


@pytest.mark.parametrize(("length", "kept"), [(100_000, 60_000), (None, 0)])
def test_what_a_stalled_request_brought_is_kept_unless_it_may_be_half_a_recorders_frame(start_api, length, kept):
    api = start_api(upload_timeout_s=0.3)
    client = api.client()
    address = begin(client, length)
    headers = BYTES | {
        "Host": "x",
        "Authorization": f"Bearer {client.key}",
        "Upload-Offset": 0,
        "Content-Length": 100_000,
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", api.port)) as connection:
        connection.sendall(f"PATCH {address} HTTP/1.1\r\n{head}\r\n".encode() + DATA[:60_000])
        assert b" 408 " in connection.recv(100)
    assert offset_of(client, address) == kept
    assert patch(client, address, kept, DATA[kept:100_000], 100_000).status_code == 204
    assert audio_of(client, address) == [DATA[:100_000]]


def test_the_protocols_answers(api, client):
    options = httpx.options(f"{api.url}/v1/uploads", trust_env=False).headers
    assert {"creation", "creation-defer-length", "termination"} <= set(options["Tus-Extension"].split(","))
    address = begin(client, 4, name="Zoë")
    head = client.head(address, headers=TUS).headers
    assert (head["Upload-Length"], head["Upload-Metadata"], head["Cache-Control"]) == ("4", "name Wm/Dqw==", "no-store")
    refusals = [
        (client.head(address), 412),
        (client.post("/v1/uploads", headers=TUS), 400),
        (create(client, "-1"), 400),
        (client.post("/v1/uploads", headers=TUS | {"Upload-Length": "1", "Upload-Metadata": "name ???"}), 400),
        (create(client, int(options["Tus-Max-Size"]) + 1), 413),
        (client.patch(address, headers=TUS | {"Upload-Offset": "0"}, content=b"a"), 415),
        (patch(client, address, 1, b"a"), 409),
        (patch(client, address, 0, b"audio"), 413),
        (patch(client, address, 0, iter([b"aud", b"io"])), 413),
        (patch(client, address, 0, b"a", length=5), 400),
    ]
    assert [(each.status_code, each.headers["Tus-Resumable"]) for each, _ in refusals] == [
        (status, "1.0.0") for _, status in refusals
    ]
    assert offset_of(client, address) == 0


def test_an_upload_is_closed_to_other_clinics_and_is_read_back_only_by_its_sender(api, client):
    address, stranger, colleague = finished(client, b"audio"), api.client("another"), api.client()
    tries = [stranger.request(method, address, headers=TUS) for method in ("HEAD", "GET", "DELETE")]
    assert {each.status_code for each in (*tries, patch(stranger, address, 5, b""), colleague.get(address))} == {404}
    assert stranger.upload(upload=address).status_code == 422
    assert (colleague.get("/v1/uploads").json(), client.get(address).content) == ([], b"audio")
    assert audio_of(colleague, address) == [b"audio"]


@both_databases
def test_uploads_are_bounded_and_go_when_they_are_deleted_or_expire_or_their_patient_is_erased(start_api, open_store):
    api = start_api(max_pending_bytes=14 * 2**20, max_upload_bytes=3 * 2**20)
    client = api.client()
    deleted, erased, expired = (finished(client, b"audio", patient_ref=name) for name in "abc")
    assert (create(client).status_code, create(api.client("another")).status_code) == (429, 201)
    assert client.delete(deleted, headers=TUS).status_code == 204
    client.delete("/v1/screenings", params={"patient_ref": "b"})
    assert len(chunks_in_vault(api.store)) == 1
    assert patch(client, begin(client), 0, iter([bytes(4 * 2**20)])).status_code == 413
    sweep(open_store(upload_expiry_days=1e-9))
    assert {client.head(each, headers=TUS).status_code for each in (deleted, erased, expired)} == {404}
    assert chunks_in_vault(api.store) == []


def test_both_of_tuss_own_clients_carry_an_upload_to_s3_across_a_crash_of_the_api(s3, tmp_path):
    with skip_if_missing():
        (node,) = node_with("tus-js-client")
    data = DATA[:3_000_000]
    (tmp_path / "audio").write_bytes(data)
    with Redis() as redis, Deployment(tmp_path, **s3.new_bucket(), broker_url=redis.url) as deployment:
        deployment.start_api()
        client, endpoint = deployment.client(), f"{deployment.url}/v1/uploads"
        tus = TusClient(endpoint, {"Authorization": f"Bearer {client.key}"})
        uploader = tus.uploader(file_stream=BytesIO(data), chunk_size=1_000_000)
        uploader.upload(stop_at=1_000_000)
        command = [node, "-e", JAVASCRIPT, endpoint, client.key, tmp_path / "audio"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as javascript:
            until(lambda: [each for each in client.get("/v1/uploads").json() if each["metadata"] and each["offset"]])
            deployment.api.kill()
            deployment.api.wait()
            assert javascript.poll() is None
            deployment.start_api()
            resumed = tus.uploader(file_stream=BytesIO(data), url=uploader.url)
            assert resumed.offset == 1_000_000
            resumed.upload()
            assert audio_of(client, uploader.url, javascript.communicate()[0].strip()) == [data, data]
