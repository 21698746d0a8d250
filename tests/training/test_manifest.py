"""Manifests with questionnaires and visits, as CSV and as workbooks, and awkward folders and zips."""

import datetime
import shutil
import tracemalloc
import zipfile

import openpyxl
import pytest

from tests.support import corpora
from tests.support.corpora import table, write
from voxscreen.errors import BadInput
from voxscreen.labels import LabelRule
from voxscreen.settings import ScoringSettings
from voxscreen.training.corpus.files import list_files, open_file, read_file
from voxscreen.training.corpus.read import read_corpus
from voxscreen.training.folds import split_problems

HEADER = ("Speaker", "Visit", "Text", "PHQ-9", "Age", "Sex")
ROWS = [(101 + n // 2, 1 + n % 2, f"words {n}", (14, 9)[n % 2], 30 + n % 2, "F") for n in range(12)]


def read(path, rule="phq9>=10"):
    return read_corpus(path, ScoringSettings(), split_problems, rule and LabelRule.parse(rule))


def facts(corpus):
    assert corpus.problems == []
    return [(each.speaker, each.id, each.label, each.score, each.age, each.sex, each.texts) for each in corpus.visits]


def workbook(path, change=lambda book: None):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    sheet = book.create_sheet("Patients")
    for row in (["Our clinic, 2026"], [], HEADER, *ROWS):
        sheet.append(row)
    change(book)
    book.save(path)
    return path


def test_each_visit_has_its_own_label_and_age(tmp_path):
    found = facts(read(table(tmp_path / "a.csv", [HEADER, *reversed(ROWS)])))
    assert found[:2] == [("101", "1", 1, 14, 30, "female", ["words 0"]), ("101", "2", 0, 9, 31, "female", ["words 1"])]


@pytest.mark.parametrize(("rule", "labels"), [("PHQ-9 > 9", [1, 0]), ("phq_9≥9", [1, 1]), ("phq9>9,5", [1, 0])])
def test_a_rule_is_read_as_people_write_it(tmp_path, rule, labels):
    assert [each.label for each in read(table(tmp_path / "a.csv", [HEADER, *ROWS]), rule).visits[:2]] == labels


def test_a_workbook_reads_as_its_csv_does_also_with_merged_cells(tmp_path):
    expected = facts(read(table(tmp_path / "a.csv", [HEADER, *ROWS])))
    workbook(tmp_path / "manifest.xlsx", lambda book: book["Patients"].merge_cells("A4:A5"))
    assert facts(read(tmp_path / "manifest.xlsx")) == facts(read(tmp_path)) == expected


def test_a_date_names_a_visit(tmp_path):
    dated = workbook(tmp_path / "a.xlsx", lambda book: book["Patients"].cell(4, 2, datetime.date(2026, 3, 1)))
    assert "2026-03-01" in [each.id for each in read(dated).visits]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda book: book.copy_worksheet(book["Patients"]), "several sheets"),
        (lambda book: book["Patients"].cell(4, 4, 99), "line 4: phq9 must be from 0 to 27"),
        (lambda book: book["Patients"].cell(4, 4, "high"), "must be a number"),
        (lambda book: book["Patients"].cell(4, 2, 2), "two labels"),
        (lambda book: book["Patients"].cell(4, 2, ""), "the visit is empty"),
        (lambda book: book["Patients"].cell(4, 6, "M"), "two sexes"),
        (lambda book: book["Patients"].cell(3, 2, "Visit number"), "Rename it to `visit`"),
        (lambda book: book["Patients"].cell(3, 4, "Total"), "no column `phq9`, only speaker, visit, text, total"),
        (lambda book: [book["Patients"].cell(row, 4, "=1+1") for row in range(4, 16)], "holds formulas"),
        (lambda book: book["Patients"].cell(2**20, 2**14, "stray"), "cannot be read as a workbook"),
    ],
)
def test_what_is_unclear_in_a_workbook_is_named(tmp_path, change, words):
    assert words in " ".join(read(workbook(tmp_path / "a.xlsx", change)).problems)


def test_a_visit_without_a_score_is_left_out_and_never_taken_for_a_control(tmp_path):
    corpus = read(table(tmp_path / "a.csv", [HEADER, *ROWS, (101, 3, "more", "", 31), (200, 1, "words", "n/a")]))
    assert len(facts(corpus)) == len(ROWS)
    assert corpus.notes == [f"Left out {name}: there is no phq9." for name in ("101 (visit 3)", "200 (visit 1)")]


def test_without_a_label_column_the_rule_is_suggested(tmp_path):
    assert "--label" in read(table(tmp_path / "a.csv", [HEADER, *ROWS]), None).problems[0]


def test_daic_takes_another_cutoff_and_needs_nothing_of_session_440(tmp_path):
    shutil.rmtree(corpora.daic(tmp_path) / "440_P")
    write(tmp_path / "440_P.zip", "PK\3\4 cut short")
    corpus = read(tmp_path, "phq8>=9")
    assert all("label 0: 0" in problem for problem in corpus.problems)
    assert all(each.label for each in corpus.visits)
    assert "has no phq9" in read(tmp_path).problems[0]


def test_an_interviewer_who_saw_only_one_class_is_noted(tmp_path):
    rows = [("speaker", "text", "label", "interviewer"), *((n, "words", n % 2, "AB"[n % 2]) for n in range(12))]
    assert "cannot tell the interviewer from the label" in read(table(tmp_path / "a.csv", rows), None).notes[0]
    assert read(table(tmp_path / "b.csv", [*rows, (20, "x", 0, "B"), (21, "y", 1, "A")]), None).notes == []


def test_a_folder_that_links_to_itself_is_read_once(tmp_path):
    expected = sorted(list_files(corpora.androids(tmp_path)))
    for name in ("a", "b"):
        (tmp_path / "Interview-Task" / name).symlink_to(tmp_path)
    assert sorted(list_files(tmp_path)) == expected


def test_a_large_member_of_a_zip_is_never_held_in_memory(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("long.wav", bytes(2**28 + 1))
    (member,) = list_files(tmp_path / "a.zip")
    tracemalloc.start()
    with open_file(member) as file:
        assert file.seek(0, 2) == 2**28 + 1
    with pytest.raises(BadInput, match="over 256 MiB"):
        read_file(member)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**27


def test_a_rule_that_would_call_the_low_totals_depressed_is_refused():
    with pytest.raises(BadInput, match="the high totals"):
        LabelRule.parse("PHQ-9<10")
    assert LabelRule.parse("who5<13").label(8) == 1


def test_slips_in_filling_a_column_down_are_named(tmp_path):
    write(tmp_path / "a.turns.csv", "start,end,speaker\n0,0.1,patient\n")
    rows = [
        (n // 2, n, corpora.sound(tmp_path / f"{min(n, 10)}.wav"), n % 2, "a.turns.csv" * (n < 2)) for n in range(12)
    ]
    corpus = read(table(tmp_path / "a.csv", [("speaker", "visit", "audio", "label", "turns"), *rows]), None)
    assert "a.turns.csv is named for 2 recordings" in corpus.notes[0]
    assert "with different labels" in corpus.problems[0]


def test_a_site_with_hardly_anybody_is_noted_and_is_no_fold(tmp_path):
    rows = [(n, "words", n % 2, "Nrth" if n == 0 else "AB"[n // 2 % 2]) for n in range(24)]
    corpus = read(table(tmp_path / "a.csv", [("speaker", "text", "label", "site"), *rows]), None)
    assert "nrth (1)" in corpus.notes[0]
    assert "nrth" in split_problems(corpus.visits, folding="site")[0]
