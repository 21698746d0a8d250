"""What tests of the pages and of a portal's side of the API share."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from statistics import fmean
from threading import Event, Thread

import httpx

from tests.support.bundles import clinical_copy
from voxscreen import demo
from voxscreen.bundle import Thresholds, read_bundle, seal_bundle
from voxscreen.result import ModelRef, Reason, Result, ScoredSegment
from voxscreen.store import accounts, bundles, rollout, users
from voxscreen.store.audit import Actor

PASSWORD = "correct horse battery"
RATES = {  # of 100 patients and 100 controls
    "patients_found": (0.8, 0.71, 0.87),
    "patients_missed": (0.1, 0.05, 0.18),
    "controls_cleared": (0.7, 0.6, 0.79),
    "false_alarms": (0.2, 0.13, 0.29),
}


def add_user(store, name="anna", clinic="clinic", role="admin"):
    with store.write() as tx:
        users.create(tx, Actor("test"), accounts.ensure_clinic(tx, clinic), name, PASSWORD, role=role)


def signed_in(api, name="anna", *, new=True) -> httpx.Client:
    """A client with a session's cookie and CSRF token."""
    if new:
        add_user(api.store, name)
    browser = httpx.Client(base_url=api.url, trust_env=False)
    browser.post("/v1/session", json={"name": name, "password": PASSWORD}).raise_for_status()
    browser.headers["X-CSRF-Token"] = browser.get("/v1/session").json()["csrf_token"]
    return browser


def activate_model(store, folder, *, beats_chance=True, **rates) -> str:
    """Activate a bundle that is no demo and whose evaluation has `RATES`, and return its id."""
    contents = read_bundle(clinical_copy(folder, beats_chance=beats_chance)).contents
    for name, (value, *ends) in (RATES | rates).items():
        contents.evaluation.pooled[name], contents.evaluation.intervals[name] = value, tuple(ends)
    evaluation = contents.evaluation.model_copy(update={"speakers": 200, "positives": 100})
    bundle = seal_bundle(folder, contents.model_copy(update={"evaluation": evaluation}))
    bundles.add(store, bundle)
    with store.write() as tx:
        rollout.activate(tx, Actor("test"), bundles.find(tx, bundle.id), None, forced=bundle.forced)
    return bundle.id


def add_model(store, folder, language="en", **changes) -> str:
    """Add a bundle that is no demo, with thresholds at -0.5 and 0.5, and return its id. `folder` makes it unique."""
    spec = read_bundle(demo.BUNDLE).spec.model_copy(update={"language": language})
    usual = {"spec": spec, "thresholds": Thresholds(negative=-0.5, positive=0.5), "training": {"made as": folder.name}}
    bundles.add(store, bundle := read_bundle(clinical_copy(folder, **usual | changes)))
    return bundle.id


def result(outcome="positive", model="0123456789abcdef", logits=(1.4, -0.3, 2.1), segment_s=30, **changes) -> Result:
    """Each segment has two turns of the patient, with the interviewer between them."""
    made_by = ModelRef(id=model, language="en")
    if outcome == "collected":
        return Result(outcome=outcome, audio_seconds=30, speech_seconds=24, file_starts_s=[0], patient_turns=[(2, 28)])
    if outcome == "unscorable":
        reason = Reason(code="too_little_speech", message="Only 7 s of the patient's speech were found.")
        return Result(outcome=outcome, model=made_by, **{"audio_seconds": 12, "reasons": [reason]} | changes)
    starts = [number * segment_s for number in range(len(logits))]
    fields = {
        "probability": 0.5,
        "file_starts_s": [0],
        "mean_logit": fmean(logits),
        "audio_seconds": len(logits) * segment_s,
        "speech_seconds": 0.6 * len(logits) * segment_s,
        "patient_turns": [(at + a * segment_s, at + b * segment_s) for at in starts for a, b in ((0.1, 0.4), (0.6, 1))],
        "segments": [
            ScoredSegment(
                start_s=at + 0.1 * segment_s, end_s=at + segment_s, logit=logit, transcript=f"Words {at:g} <b>"
            )
            for at, logit in zip(starts, logits, strict=True)
        ],
    }
    return Result(outcome=outcome, model=made_by, **fields | changes)


def screened(api, client, answer=None, *audio, voices=(), forced=False, marks=(), **fields) -> str:
    """Upload, end the job with `answer`, and return the screening's address."""
    address = client.submit(*audio or [b"audio"], **fields)
    api.finish(answer or result(), voices, forced, marks)
    return address


def actions(client, address):
    """What the audit trail says of a screening, oldest first."""
    entries = client.get("/v1/audit", params={"subject": address.rpartition("/")[2]}).json()["items"]
    return [entry["action"] for entry in reversed(entries)]


class Receiver(ThreadingHTTPServer):
    """A portal on loopback. It answers a POST with `status`, or holds it while that is None, and a GET with a page."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.status = 204
        self.received = Queue()  # of (path, headers, body)
        self.closing = Event()
        Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *_) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.status
        self.server.received.put((self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
        if status is None:
            self.server.closing.wait()
        else:
            self._answer(status, Location="/elsewhere")

    def do_GET(self):
        self._answer(200, **{"Content-Type": "text/html"})

    def _answer(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
