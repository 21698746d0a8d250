import json

import pytest
from sqlalchemy import select, update
from standardwebhooks import Webhook

from tests.support.portal import Receiver, screened
from tests.support.rows import bytes_on_disk
from tests.support.servers import until
from tests.support.service import both_databases
from voxscreen.errors import BadInput
from voxscreen.settings import Settings
from voxscreen.store import queue
from voxscreen.store.tables import Delivery
from voxscreen.store.webhooks import RETRY_DELAYS_S


@pytest.fixture
def api(start_api, receiver):
    return start_api(webhook_origins=receiver.origin)


def register(client, receiver):
    return client.post("/v1/webhooks", json={"url": f"{receiver.origin}/hook?token=hidden"}).raise_for_status().json()


def outbox(api):
    with api.store.read() as tx:
        return tx.scalars(select(Delivery)).all()


def make_due(api, **values):
    with api.store.write() as tx:
        tx.execute(update(Delivery).values(due_at=tx.now(), **values))


def last_error(client):
    return client.get("/v1/webhooks").json()["items"][0]["error"]


@both_databases
def test_each_of_the_clinics_events_arrives_signed_and_with_only_an_id(api, client, receiver):
    secret = register(client, receiver)["secret"]
    screened(api, api.client("another"))
    address = screened(
        api, client, voices=[{"id": "1", "turns": [], "speech_seconds": 9, "words": ""}], patient_ref="p"
    )
    client.post(f"{address}/patient", json={"voice": "all"})
    for _ in range(queue.MAX_ATTEMPTS):
        with api.store.write() as tx:
            queue.fail(tx, queue.claim(tx, 30), "It crashed.")
    client.post(f"{address}/retry")
    api.finish()
    client.put(f"{address}/review", json={"decision": "agree"})
    for event in ("needs_input", "failed", "done", "reviewed"):
        path, headers, body = receiver.received.get(timeout=20)
        sent = Webhook(secret).verify(body, headers)
        assert sent.pop("timestamp")
        assert (path, sent) == ("/hook?token=hidden", {"type": f"screening.{event}", "data": {"id": address[-36:]}})
    until(lambda: not outbox(api))
    assert receiver.received.empty()
    assert secret not in client.get("/v1/webhooks").text
    stored = bytes_on_disk(api.store.settings.data_dir)
    assert secret.encode() not in stored
    assert b"hidden" not in stored


def test_a_delivery_outlives_a_restart_and_keeps_its_id(start_api, receiver):
    receiver.status = 500
    api = start_api(webhook_origins=receiver.origin)
    client = api.client()
    register(client, receiver)
    screened(api, client)
    assert until(lambda: last_error(client)) == "It answered 500."
    api.stop()
    receiver.status = 200
    make_due(api)
    start_api(webhook_origins=receiver.origin)
    (_, first, body), (_, second, again) = (receiver.received.get(timeout=20) for _ in range(2))
    assert (first["webhook-id"], body) == (second["webhook-id"], again)


def test_a_redirect_is_not_followed_and_retries_end(api, client, receiver):
    receiver.status = 307
    register(client, receiver)
    screened(api, client)
    assert until(lambda: last_error(client)) == "It answered 307."
    make_due(api, failures=len(RETRY_DELAYS_S))
    until(lambda: not outbox(api))
    assert {path for path, _, _ in receiver.received.queue} == {"/hook?token=hidden"}


def test_a_receiver_that_hangs_holds_up_no_other(start_api, receiver):
    with Receiver() as hanging:
        hanging.status = None
        api = start_api(webhook_origins=f"{receiver.origin}, {hanging.origin}", webhook_timeout_s=1.5)
        client = api.client()
        register(client, hanging)
        for _ in range(30):
            screened(api, client)
        register(client, receiver)
        address = screened(api, client)
        assert address.endswith(json.loads(receiver.received.get(timeout=20)[2])["data"]["id"])
        assert until(lambda: last_error(client)) == "It did not answer in 1.5 s."


@both_databases
def test_an_erasure_replaces_a_screenings_deliveries_and_a_webhook_takes_its_own_with_it(api, client, receiver):
    receiver.status = 500
    webhook = register(client, receiver)
    erased, kept = screened(api, client), screened(api, client)
    client.delete(erased).raise_for_status()
    waiting = {(str(delivery.screening_id), delivery.event) for delivery in outbox(api)}
    assert waiting == {(kept[-36:], "done"), (erased[-36:], "erased")}
    client.delete(f"/v1/webhooks/{webhook['id']}").raise_for_status()
    assert not outbox(api)


def test_only_an_origin_that_the_operator_allows_is_registered_or_contacted(start_api, receiver):
    with Receiver() as other:
        api = start_api(webhook_origins=receiver.origin)
        client = api.client()
        lookalikes = (other.origin, f"{receiver.origin}@{other.origin[7:]}", receiver.origin.replace("http", "https"))
        for url in lookalikes:
            assert "WEBHOOK_ORIGINS" in client.post("/v1/webhooks", json={"url": url}).json()["detail"]
        assert start_api().client().post("/v1/webhooks", json={"url": receiver.origin}).status_code == 422

        register(client, receiver)
        api.stop()
        api = start_api(webhook_origins=other.origin)
        client = api.client()
        screened(api, client)
        assert "no longer allows" in until(lambda: last_error(client))
        assert receiver.received.empty()


def test_origins_are_read_as_a_browser_writes_them(monkeypatch):
    monkeypatch.setenv("VOXSCREEN_CORS_ORIGINS", "https://Portal.example.org:443/, http://localhost:3000")
    assert Settings().cors_origins == ["https://portal.example.org", "http://localhost:3000"]
    for wrong in ("*", "portal.example.org", "https://*.example.org", "https://example.org/app"):
        monkeypatch.setenv("VOXSCREEN_CORS_ORIGINS", wrong)
        with pytest.raises(BadInput, match="VOXSCREEN_CORS_ORIGINS"):
            Settings()
