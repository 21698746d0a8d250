import pytest

from tests.support.portal import Receiver

UPLOAD = """async ([url, headers, credentials]) => {
  const body = new FormData();
  body.append("audio", new Blob(["audio"]));
  const answer = fetch(url, { method: "POST", body, headers, credentials });
  return answer.then((r) => r.headers.get("Location"), () => "blocked");
}"""


@pytest.fixture
def api(start_api, receiver):
    return start_api(cors_origins=receiver.origin)


def test_only_a_named_origin_may_call_and_only_with_a_key(api, client, page, receiver):
    url, keyed = f"{api.url}/v1/screenings", {"Authorization": f"Bearer {client.key}", "Idempotency-Key": "1"}
    with Receiver() as other:
        page.goto(other.origin)
        assert page.evaluate(UPLOAD, [url, keyed, "omit"]) == "blocked"
    page.goto(receiver.origin)
    assert page.evaluate(UPLOAD, [url, {}, "include"]) == "blocked"  # the same site, so the session's cookie is sent
    assert not client.get("/v1/screenings").json()["items"]
    assert client.get(page.evaluate(UPLOAD, [url, keyed, "omit"])).json()["status"] == "queued"
