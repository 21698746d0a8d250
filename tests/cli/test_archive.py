"""`voxscreen submit` with a spreadsheet of old recordings."""

import datetime
import json

import openpyxl
import pytest

from tests.support.commands import command_line
from tests.support.corpora import table, write
from tests.support.portal import result
from voxscreen.errors import BadInput

HEADER = ("Patient", "Audio", "Date", "Sex", "Age", "PHQ-9", "Diagnosis", "Consent", "Visit", "Room")
ROWS = [
    (101, "a.wav", datetime.date(2025, 3, 4), "F", 47, 14, "Depression", "Yes", 1, "x"),
    (101, "a2.wav", None, None, None, None, None, None, 1),
    (102, "b.wav", datetime.datetime.fromisoformat("2025-03-05T09:30"), "M", "n/a", 0, None, "yes"),
    (103, "c.wav", None, None, None, None, None, None),
]


@pytest.fixture
def submit(api, client, tmp_path):
    for name in ("a", "a2", "b", "c"):
        write(tmp_path / f"{name}.wav", name * (2**24 if name == "b" else 1))  # it is refused before it is read

    def send(rows, **expected):
        book = openpyxl.Workbook()
        for row in (["Our archive"], HEADER, *rows):
            book.active.append(row)
        book.save(tmp_path / "old.xlsx")
        return command_line({"api_key": client.key, "url": api.url})(
            "submit", tmp_path / "old.xlsx", "--language=it", **expected
        )

    return send


def sent(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def test_each_visit_is_uploaded_with_its_facts_labels_and_consent(submit):
    first, second, third = sent(output := submit(ROWS))
    facts = {"patient_ref": "101", "recorded_at": "2025-03-04", "sex": "female", "age": 47, "audio_files": 2}
    assert (facts | {"language": "it"}).items() <= first.items()
    assert (first["followup"]["confirmation"]["diagnosis"], second["followup"]["confirmation"]["phq9"]) == (
        "depression",
        0,
    )
    assert [bool(each["followup"]["consent"]) for each in (first, second, third)] == [True, True, False]
    assert ("not used: room" in output, "sent before" in output) == (True, False)


def test_sending_it_again_fills_gaps_and_undoes_no_correction_withdrawal_or_erasure(api, client, submit):
    first, second, third = (f"/v1/screenings/{each['id']}" for each in sent(submit(ROWS)))
    for _ in range(3):
        api.finish(result("collected"))
    client.patch(first, json={"age": 48})
    client.delete(f"{first}/consent")
    client.delete(second)
    output = submit([*ROWS[:3], (103, "c.wav", None, "F", None, 11, None, "yes")])
    assert len(client.get("/v1/screenings").json()["items"]) == 2
    assert ("keeps its own age, consent" in output, "has been erased" in output) == (True, True)
    kept, filled = (client.get(each).json() for each in (first, third))
    assert (kept["age"], kept["followup"]["consent"]) == (48, None)
    assert (filled["sex"], filled["followup"]["confirmation"]["phq9"], bool(filled["followup"]["consent"])) == (
        "female",
        11,
        True,
    )


def test_every_bad_row_is_named_before_anything_is_sent(client, submit):
    bad = [(1, "gone.wav"), (2, "b.wav", "4/3/2025"), (3, "b.wav", None, None, None, 99), (None, "b.wav"), (4, "c.wav")]
    with pytest.raises(BadInput, match=r"(?s)gone\.wav is missing.*line 8: `recorded_at`.*0 to 27.*is empty.*6, 11"):
        submit(ROWS + bad)
    assert client.get("/v1/screenings").json()["items"] == []


def test_a_csv_with_semicolons_is_read_too(api, client, tmp_path):
    write(tmp_path / "a.wav", "a")
    sheet = table(
        tmp_path / "old.csv", [("speaker", "audio", "label", "age"), ("p1", "a.wav", 1, "47,5")], delimiter=";"
    )
    (only,) = sent(output := command_line({"api_key": client.key, "url": api.url})("submit", sheet))
    assert (only["age"], only["followup"]["confirmation"]["diagnosis"], "No row has `consent`" in output) == (
        47.5,
        "depression",
        True,
    )


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ((104, "c.wav", None, "F", None, 22, None, "yes"), "of another patient"),
        ((102, "b.wav", None, None, None, None, None, "N"), "still has consent"),
    ],
)
def test_a_row_that_contradicts_whose_recording_it_is_or_their_consent_fails(api, client, submit, row, complaint):
    submit(ROWS)
    for _ in range(3):
        api.finish(result("collected"))
    before = client.get("/v1/screenings").json()
    assert complaint in submit([row], code=1)
    assert client.get("/v1/screenings").json() == before
