"""The seven steps of docs/pilot.md, with real models, two clinics and two languages."""

import csv
import json
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.bundles import clinical_copy
from tests.support.commands import command_line
from tests.support.corpora import table, write
from tests.support.deployment import Deployment
from tests.support.features import QUICK
from tests.support.portal import add_user, signed_in
from tests.support.servers import Redis, until
from tests.support.service import skip_if_missing
from tests.support.speech import silence, speak, wav
from voxscreen import demo
from voxscreen.bundle import read_bundle
from voxscreen.store.crypto import Key

ITALIAN = (Path(__file__).parents[1] / "support" / "italian.opus").read_bytes()  # eSpeak NG
SMALL = QUICK | {
    "text_model": "sentence-transformers/all-MiniLM-L6-v2",
    "probe": "false",
    "robustness_speakers": 0,
    "rerecordings": 0,
}
TRAINED, NEW = 12, 20


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.fixture(params=["embedded", "celery"])
def service(request, tmp_path):
    with ExitStack() as stack:
        settings = {"min_speech_s": 4, "loaded_bundles": 2}
        if request.param == "celery":
            with skip_if_missing():
                settings["broker_url"] = stack.enter_context(Redis()).url
            settings["database_url"] = request.getfixturevalue("postgres").new_database()
        yield stack.enter_context(Deployment(tmp_path, **settings))


def spreadsheet(path, numbers, day):
    """Label 1 is slow and flat."""
    rows = [("patient_ref", "audio", "recorded_at", "sex", "age", "phq9", "consent")]
    for number in numbers:
        samples = speak(9, number // 2 % 5, ("lively", "flat")[number % 2], seed=number)
        audio = write(path.with_name(f"{number}.wav"), wav(samples)).name
        rows.append((f"p{number}", audio, day, "fm"[number // 2 % 2], 20 + number, 3 + 12 * (number % 2), "yes"))
    return table(path, rows)


def test_a_service_goes_from_an_empty_installation_to_a_validated_model(service, features, tmp_path):
    run = command_line(service.settings)

    def submit(client, sheet):
        lines = run(
            "submit",
            sheet,
            "--wait",
            "--language=en",
            "--patient-speech=all",
            VOXSCREEN_API_KEY=client.key,
            VOXSCREEN_URL=service.url,
        )
        return [json.loads(line) for line in lines.splitlines() if line.startswith("{")]

    def validate(model):
        return json.loads(run("models", "validate", model, "--json"))

    # 1 and 2. Collect, and record the visits.
    run("migrate")
    for clinic, language in (("North", "en"), ("South", "it")):
        # A clinic's key decides its patients' pseudonyms, and so the folds.
        with patch.object(Key, "generate", return_value=Key(sha256(clinic.encode()).digest())):
            run("clinics", "set", clinic, "--language", language)
    service.start_api()
    if "broker_url" in service.settings:
        service.start_worker()
    north, south = service.client("North"), service.client("South")
    italian = south.screen(ITALIAN, patient_ref="s1", phq9="12", consent="true", patient_speech="all")
    assert (italian["outcome"], bool(italian["result"]["patient_turns"])) == ("collected", True)
    assert south.screen(wav(silence(10)))["outcome"] == "unscorable"
    first = submit(north, spreadsheet(tmp_path / "north.csv", range(TRAINED - 4), "2025-03-04"))
    first += submit(south, spreadsheet(tmp_path / "south.csv", range(TRAINED - 4, TRAINED), "2025-03-05"))
    assert {each["outcome"] for each in first} == {"collected"}
    assert north.get("/v1/corpus").json()[0]["phq9"] == {"positive": 4, "negative": 4}

    # 3. Export and train.
    rule = "--label=phq9>=10"
    run("export", tmp_path / "corpus", "--language=en", "--until=2025-12-31", rule)
    with (tmp_path / "corpus" / "manifest.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == TRAINED
    options = [f"--set={key}={value}" for key, value in SMALL.items()]
    run(
        "train", tmp_path / "corpus", rule, "--out", tmp_path / "run", "--preset=tiny", "--features", features, *options
    )
    run("models", "add", tmp_path / "run" / "bundle", "--name", "pilot")

    # 4 and 5. Run it silently, validate it, and refit it.
    run("models", "shadow", "pilot")
    later = submit(north, spreadsheet(tmp_path / "later.csv", range(TRAINED, TRAINED + NEW), "2026-03-04"))
    until(lambda: north.get("/metrics").text.count('voxscreen_shadow_jobs{status="waiting"} 0'), timeout_s=300)
    found = validate("pilot")
    assert (found["patients"], found["seen_in_training"], found["verdict"]) == (NEW, TRAINED, "beats_chance")
    assert north.get(f"/v1/screenings/{later[0]['id']}").json()["result"]["mean_logit"] is None
    run("models", "refit", "pilot", "--out", tmp_path / "refitted")
    run("models", "add", tmp_path / "refitted", "--name", "local")

    # 6. Roll out and back, with more bundles than the worker keeps.
    spec = read_bundle(demo.BUNDLE).spec.model_copy(update={"language": "it"})
    run("models", "add", clinical_copy(tmp_path / "italian", spec=spec), "--activate")
    run("models", "activate", "pilot", "--force")
    run("models", "activate", "local", "--clinic", "North")
    pilot, local, other = (read_bundle(tmp_path / name).id for name in ("run/bundle", "refitted", "italian"))
    english = wav(speak(9, 1, "flat", seed=99))
    uploads = [(north, english, "en"), (south, english, "en"), (south, ITALIAN, "it")]
    results = [client.screen(audio, language=code, patient_speech="all")["result"] for client, audio, code in uploads]
    assert [(each["model"]["id"], bool(each["segments"])) for each in results] == [
        (local, True),
        (pilot, True),
        (other, True),
    ]
    assert results[0]["outcome"] == "positive"
    run("models", "rollback")
    assert north.screen(english, patient_speech="all")["model_id"] == pilot

    # 7. Watch.
    assert north.get(f"/v1/models/{local}/weeks").json()[-1]["outcomes"] == {"positive": 1}
    assert f'model="{other}"' in north.get("/metrics").text
    add_user(service.store, clinic="North")
    assert "It does better than chance here." in signed_in(service, new=False).get("/models/active").text
