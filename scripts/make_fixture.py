"""Stores a small installation of this release, which the tests of every later release must be able to use.

    python -m scripts.make_fixture

Run it when a stored format changes, and never again for that release. The voices are synthetic, and the keys
guard nothing.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from scripts.make_demo import SETTINGS as DEMO_SETTINGS
from tests.support import faults
from tests.support.deployment import Deployment
from tests.support.formats import encode
from tests.support.portal import PASSWORD, add_user
from tests.support.releases import FIXTURES
from tests.support.speech import speak, write_corpus

SETTINGS = {"min_speech_s": 4, "audio_retention_days": 36_500}
USER = "anna"
PORTAL = "https://portal.invalid"


def train(deployment: Deployment) -> Path:
    """Return a small bundle in this release's format. A fixed split makes it one fold."""
    manifest = write_corpus(deployment.folder / "corpus", speakers=20)
    header, *rows = manifest.read_text().splitlines()
    parts = (f"{row},{'train' if number < 12 else 'test'}" for number, row in enumerate(rows))
    manifest.write_text("\n".join([f"{header},fold", *parts]))
    options = [f"--set={setting}" for setting in DEMO_SETTINGS if not setting.startswith("demo=")]
    out = deployment.folder / "run"
    deployment.run("train", manifest, "--out", out, "--preset=tiny", "--language=en", *options).check_returncode()
    return out / "bundle"


def fill(deployment: Deployment) -> dict:
    """Leave a screening done, one collected, one in need of input and one cut off. Return what the API said."""
    deployment.run("models", "add", train(deployment), "--name=first", "--activate", "--force").check_returncode()
    deployment.run("clinics", "set", "clinic", "--language=en").check_returncode()
    deployment.start_api()
    patient, clinician = (encode(speak(9, voice), format="ogg", codec="libopus") for voice in (0, 1))
    client = deployment.client()
    client.post("/v1/clinicians", data={"name": "Room 1"}, files={"audio": clinician}).raise_for_status()
    done = client.submit(
        patient,
        patient_ref="4711",
        patient_speech="all",
        recorded_at="2026-03-04",
        sex="female",
        age="47",
        encounter="E1",
    )
    collected = client.submit(patient, language="it", patient_speech="all")
    asking = client.submit(clinician, clinician="Room 1")  # only the clinician speaks
    assert client.settled(done)["result"]["segments"] and client.settled(asking)["voices"]
    assert client.settled(collected)["outcome"] == "collected"
    for name, body in {"review": {"decision": "agree"}, "confirmation": {"phq9": 4}, "consent": None}.items():
        client.put(f"{done}/{name}", json=body).raise_for_status()
    add_user(deployment.store, USER)
    interrupted = client.submit(patient, turns=b"start,end,speaker\n0,9,patient\n")
    faults.hang(deployment, interrupted)
    client.post("/v1/webhooks", json={"url": f"{PORTAL}/hook"}).raise_for_status()  # last, so it is never called
    answers = {
        path: client.get(path).json()
        for path in (done, asking, collected, "/v1/clinic", "/v1/clinicians", "/v1/webhooks")
    }
    sign_in = {"name": USER, "password": PASSWORD}
    return {"key": client.key, "sign_in": sign_in, "done": done, "interrupted": interrupted, "answers": answers}


def main() -> None:
    target = FIXTURES / version("voxscreen")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Deployment(folder, **SETTINGS, webhook_origins=PORTAL) as deployment:
            answers = fill(deployment)
            deployment.run("backup", folder / "backup").check_returncode()
        shutil.rmtree(target, ignore_errors=True)
        for part in ("keys", "data/vault", "backup"):
            shutil.copytree(folder / part, target / part)
        with closing(sqlite3.connect(folder / "data" / "voxscreen.db", isolation_level=None)) as database:
            database.execute("DELETE FROM heartbeats")  # they name this machine
            database.execute("VACUUM INTO ?", [str(target / "data" / "voxscreen.db")])
    manifest = target / "backup" / "backup.json"
    manifest.write_text(manifest.read_text().replace(f"{folder.resolve()}/", ""))  # so does its source
    (target / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main()
