import csv
import json
import re
from uuid import UUID

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.deployment import Deployment
from tests.support.portal import actions, result, screened
from tests.support.rows import bytes_on_disk, spoil
from tests.support.service import both_databases
from tests.support.speech import wav
from voxscreen.cli import app
from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.result import Reason
from voxscreen.spec import SAMPLE_RATE
from voxscreen.store.errors import NotFound
from voxscreen.turns import read_turns


@pytest.fixture
def voxscreen(tmp_path, location):
    def run(*arguments):
        environment = Deployment(tmp_path, **location).environment()
        return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False).stdout

    return run


@pytest.fixture
def visit(api, client):
    """Makes a screening with consent and a diagnosis, whose files are a second of noise each."""
    noise = np.random.default_rng(0)

    def make(patient, diagnosis="depression", *, consent=True, caller=client, answer=None, files=1):
        audio = [wav(noise.normal(0, 0.1, SAMPLE_RATE)) for _ in range(files)]
        address = screened(api, caller, answer or result(logits=[1], segment_s=1), *audio, patient_ref=patient)
        caller.put(f"{address}/confirmation", json={"diagnosis": diagnosis, "phq9": 9}).raise_for_status()
        if consent:
            caller.put(f"{address}/consent").raise_for_status()
        return address

    return make


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def exported(folder):
    return [f"/v1/screenings/{row['screening']}" for row in table(folder / "manifest.csv")]


def test_an_export_is_a_corpus_with_a_speaker_for_each_patient_and_no_reference(
    api, client, visit, voxscreen, tmp_path
):
    for number in range(9):
        visit(f"Rossi {number}", "depression" if number % 2 else "no_depression")
    visit("Rossi 0", caller=api.client("=cmd|' /C calc'!A0"))
    turns = [(0.5, 1.25), (3.5, 4)]
    parts = visit("Rossi 1", files=4, answer=result(patient_turns=turns, file_starts_s=[0, 1, 2, 3]))
    folder = tmp_path / "corpus"
    assert re.search(
        "(?s)2 speakers have the same reference.*Speakers: 10. Screenings: 11.", voxscreen("export", folder)
    )

    checked = json.loads(voxscreen("corpus", "check", folder, "--json"))
    assert (checked["speakers"], checked["positives"], checked["problems"]) == (9, 5, [])
    rows = table(folder / "manifest.csv")
    split = [row for row in rows if parts.endswith(row["screening"])]
    assert [read_turns((folder / row["turns"]).read_bytes()) for row in split] == [[(0.5, 1)], [(0, 0.25)], [(0.5, 1)]]
    assert (folder / split[2]["audio"]).read_bytes() == client.get(f"{parts}/audio/3").content
    assert {row["site"] for row in rows} == {"clinic", "'=cmd|' /C calc'!A0"}
    assert b"Rossi" not in bytes_on_disk(folder) + str(list(folder.rglob("*"))).encode()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert "exported" in actions(client, parts)
    with pytest.raises(BadInput, match="not empty"):
        voxscreen("export", folder)


@both_databases
def test_what_cannot_be_trusted_is_left_out_with_its_reason(api, client, visit, voxscreen, tmp_path):
    with pytest.raises(VoxscreenError, match="Nothing was exported"):
        voxscreen("export", tmp_path / "a")
    good, ill, recovered, unlinked = visit("a"), visit("b"), visit("b", "no_depression"), visit("")
    undiagnosed, unscorable, lost = visit("c", None), visit("d", answer=result("unscorable")), visit("e")
    next((api.store.settings.data_dir / "vault").glob(f"*{lost[-36:]}")).unlink()
    visit("f", consent=False)
    client.delete(f"{visit('g')}/consent")
    visit("h", caller=api.client("another"))

    assert "Left out 2: the patient's labels differ" in voxscreen(
        "export", tmp_path / "a", "--clinic=clinic", "--conflicts=skip"
    )
    assert exported(tmp_path / "a") == [good]
    left_out = {row["screening"] for row in table(tmp_path / "a" / "left-out.csv")}
    assert left_out == {address[-36:] for address in (ill, recovered, unlinked, undiagnosed, unscorable, lost)}
    voxscreen("export", tmp_path / "b", "--clinic", "clinic", "--conflicts", "latest", "--unlinked")
    assert exported(tmp_path / "b") == [good, recovered, unlinked]
    assert table(tmp_path / "b" / "manifest.csv")[0] == table(tmp_path / "a" / "manifest.csv")[0]


def test_an_empty_name_is_no_clinic_and_not_every_clinic(visit, voxscreen, tmp_path):
    visit("a")
    for command in (["export", tmp_path / "a"], ["audit"]):
        with pytest.raises(NotFound, match="no clinic named ''"):
            voxscreen(*command, "--clinic", "")
    assert not (tmp_path / "a").exists()


def test_what_is_damaged_is_named_and_leaves_nothing_in_the_export(api, visit, voxscreen, tmp_path):
    good, bad_row, bad_end = visit("a"), visit("b"), visit("c", files=20, answer=result(file_starts_s=range(20)))
    same_patient = visit("b", "no_depression")
    spoil(api.store, UUID(bad_row[-36:]))
    file = next((api.store.settings.data_dir / "vault").glob(f"*{bad_end[-36:]}"))
    file.write_bytes(file.read_bytes()[:-1])
    voxscreen("export", tmp_path / "a")
    assert exported(tmp_path / "a") == [good]
    reasons = {row["screening"]: row["reason"] for row in table(tmp_path / "a" / "left-out.csv")}
    assert reasons.keys() == {address[-36:] for address in (bad_row, same_patient, bad_end)}
    assert bad_row[-36:] in reasons[same_patient[-36:]]
    assert {path.name[:36] for path in (tmp_path / "a").glob("*/*")} == {good[-36:]}


def test_an_export_goes_by_language_day_and_rule_with_visits_channels_and_demographics(
    api, client, voxscreen, tmp_path
):
    def collected(ref, day, phq9, caller=client, answer=None, **fields):
        known = {"language": "it", "consent": "true", "sex": "female", "age": "40"} | fields
        return screened(
            api, caller, answer or result("collected"), patient_ref=ref, recorded_at=day, phq9=phq9, **known
        )

    later, earlier = (
        collected("a", "2025-06-30T23:30:00-05:00", "4"),
        collected("a", "2025-01-01", "15", patient_speech="left"),
    )
    namesake = collected("a", "2025-02-01", "12", api.client("another"), sex="male")
    collected("b", "2025-07-01", "12"), collected("c", "2025-02-01", "12", language="en")
    foreign = result("unscorable", reasons=[Reason(code="wrong_language", message="")], file_starts_s=[0])
    misjudged = collected("d", "2025-02-01", "20", answer=foreign, language="")

    options = ["--label=PHQ-9>=10", "--since=2025-01-01", "--until=2025-06-30"]
    with pytest.raises(BadInput, match="are in en, it"):
        voxscreen("export", tmp_path / "a", *options)
    assert "same reference" not in voxscreen("export", tmp_path / "a", "--language=it", *options)
    assert exported(tmp_path / "a") == [earlier, later, namesake, misjudged]
    first, second, *_ = rows = table(tmp_path / "a" / "manifest.csv")
    assert ([row["label"] for row in rows], {row["language"] for row in rows}) == (["1", "0", "1", "1"], {"it"})
    assert [first[name] for name in ("recorded_at", "patient_speech", "sex", "age")] == [
        "2025-01-01",
        "left",
        "female",
        "40",
    ]
    assert (first["speaker"] == second["speaker"], first["visit"] == second["visit"]) == (True, False)
