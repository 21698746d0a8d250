import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import corpora
from tests.support.corpora import sound, table, write
from tests.support.speech import mains, wav
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE
from voxscreen.training.corpus.read import read_corpus
from voxscreen.training.folds import fold_sizes, make_splits, split_problems


def read(path):
    return read_corpus(Path(path), ScoringSettings(), split_problems)


def facts(corpus):
    assert corpus.problems == []
    return [(each.speaker, each.label, each.fold, each.sex, each.age, each.digest) for each in corpus.visits]


def mentions(corpus, *words):
    return any(all(word in problem for word in words) for problem in corpus.all_problems)


@pytest.fixture
def rows(tmp_path):
    for number in range(10):
        sound(tmp_path / "audio" / f"{number}.wav")
    body = [(f"s{n}", f"audio/{n}.wav", n % 2, n // 2, "female", 30.5) for n in range(10)]
    return [("speaker", "audio", "label", "fold", "sex", "age"), *body]


def test_androids_has_its_interview_folds_and_its_clips_in_the_order_spoken(tmp_path):
    corpus = read(corpora.androids(tmp_path))
    assert (corpus.problems, corpus.language) == ([], "it")
    assert {each.speaker: each.fold for each in corpus.visits} == {
        id_: str(number % 5 + 1) for number, id_ in enumerate(corpora.ANDROIDS_IDS)
    }
    patient = corpus.visits[1]
    assert (patient.speaker, patient.label, patient.sex, patient.age) == ("80_PM24_1", 1, "male", 24)
    assert [each.file.name for each in patient.recordings] == [f"80_PM24_1_{number}.wav" for number in (1, 2, 10)]


@pytest.mark.parametrize("layout", [corpora.androids, corpora.daic])
def test_a_zip_reads_as_its_folder_does(tmp_path, layout):
    folder = layout(tmp_path / "download" / "corpus")
    archive = shutil.make_archive(tmp_path / "corpus", "zip", tmp_path / "download")
    assert facts(read(archive)) == facts(read(folder)) == facts(read(folder.parent))


def test_an_incomplete_androids_says_who_and_what_is_missing(tmp_path):
    folder = corpora.androids(tmp_path)
    (folder / "fold-lists.csv").rename(folder / "fold-list.csv")
    shutil.rmtree(folder / "Interview-Task" / "audio_clip" / "80_PM24_1")
    assert mentions(read(folder), "80_PM24_1", "no clips")
    write(folder / "fold-list.csv", "Read,,Interview\nfold1,,fold1\n")
    assert mentions(read(folder), "lists nobody")
    (folder / "fold-list.csv").unlink()
    assert mentions(read(folder), "fold-lists.csv is missing")


def test_daic_takes_labels_from_scores_keeps_its_split_and_says_whom_it_leaves_out(tmp_path):
    corpus = read(corpora.daic(tmp_path))
    assert (corpus.problems, corpus.language) == ([], "en")
    assert fold_sizes(corpus.visits) == {"train": 9, "dev": 4, "test": 4}
    assert all(each.label == int(each.speaker) % 2 for each in corpus.visits)
    assert corpus.visits[0].recordings[0].turns == [(0.4, 0.9)]
    assert [note.split(":")[0] for note in corpus.notes] == ["Left out 318", "Left out 373", "Left out 440"]
    (split,) = make_splits(corpus.visits, seed=0)
    parts = (split.fit, split.validation, split.test)
    assert [{corpus.visits[index].fold for index in part} for part in parts] == [{"train"}, {"dev"}, {"test"}]


def test_daic_reads_sessions_that_are_still_zipped(tmp_path):
    expected = facts(read(corpora.daic(tmp_path)))
    for session in list(tmp_path.glob("*_P")):
        shutil.make_archive(session, "zip", session)
        shutil.rmtree(session)
    assert facts(read(tmp_path)) == expected


def test_daic_without_test_labels_is_tested_on_dev_and_validated_on_train(tmp_path):
    (corpora.daic(tmp_path) / "full_test_split.csv").unlink()
    corpus = read(tmp_path)
    (split,) = make_splits(corpus.visits, seed=0)
    assert (split.fold, {corpus.visits[index].fold for index in split.validation}) == ("dev", {"train"})


def test_a_manifest_from_a_spreadsheet_reads_as_a_clean_one(tmp_path, rows):
    lines = ["\ufeffOur corpus;;;;;", "", "Speaker ID;Audio;LABEL;Fold;Gender;Age"]
    lines += [f" s{n} ;audio\\{n}.wav;{('FALSE', '1,0')[n % 2]};{n // 2},0;F;30,5" for n in reversed(range(10))]
    saved = write(tmp_path / "saved.csv", "\r\n".join([*lines, ";;;;;"]))
    assert facts(read(saved)) == facts(read(table(tmp_path / "manifest.csv", rows))) == facts(read(tmp_path))


def test_every_problem_is_listed_at_once(tmp_path, rows):
    shutil.copy(tmp_path / "audio" / "0.wav", tmp_path / "copy.wav")
    write(tmp_path / "notes.wav", "not audio")
    rows += [
        ("s1", "gone.wav", 1, 0),
        ("s2", "audio/2.wav", 1, 1),
        ("s3", "audio/3.wav", 1, 4),
        ("s4", "copy.wav", 0, 2),
        ("s5", "notes.wav", 1, 2),
        ("S6", "audio/6.wav", 0, 3),
        ("s7", "audio/7.wav", "maybe"),
        ("s8", "audio/8.wav", 0, 4, "", "old"),
        ("", "audio/9.wav", 1),
    ]
    corpus = read(table(tmp_path / "manifest.csv", rows))
    expected = [
        ("gone.wav", "missing"),
        ("s2", "two labels"),
        ("s3", "two folds"),
        ("s0, s4", "same audio"),
        ("notes.wav", "could not be read", "s5 will be left out"),
        ("Too few", "label 1: 4"),
        ("s6", "S6"),
        ("line 18", "maybe"),
        ("line 19", "age"),
        ("line 20", "speaker is empty"),
    ]
    assert [words for words in expected if not mentions(corpus, *words)] == []
    assert len(corpus.all_problems) == len(expected)


def test_two_encodings_of_an_accent_are_one_speaker(tmp_path):
    corpus = read(write(tmp_path / "manifest.csv", "speaker,text,label\nRen\u00e9,one,1\nRene\u0301,two,1\n"))
    assert [visit.texts for visit in corpus.visits] == [["one", "two"]]


def test_too_few_of_a_class_and_partial_folds_are_problems(tmp_path, rows):
    corpus = read(table(tmp_path / "manifest.csv", [*rows[:-2], rows[-2][:3]]))
    assert mentions(corpus, "Too few", "label 1: 4")
    assert mentions(corpus, "have none: s8")


def test_turns_that_run_past_their_recording_are_a_problem(tmp_path):
    sound(tmp_path / "a.wav")
    write(tmp_path / "a.csv", "start,end,speaker\n0,60,patient\n")
    corpus = read(write(tmp_path / "manifest.csv", "speaker,audio,label,turns\na,a.wav,1,a.csv\n"))
    assert mentions(corpus, "a.wav", "turns run to 60 s")


def test_a_text_corpus_has_a_segment_for_each_row_and_no_two_speakers_alike(tmp_path):
    path = corpora.text_corpus(tmp_path / "texts.csv")
    corpus = read(path)
    assert (corpus.problems, corpus.text_only, len(corpus.visits[0].texts)) == ([], True, 2)
    write(path, path.read_text() + f"x,{'word ' * 50},1\ny,{'Word ' * 50},1\nz,,1\n")
    assert mentions(read(path), "x, y", "same text")
    assert mentions(read(path), "z has no text")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", None, "missing"),
        ("a.csv", "", "no header"),
        ("a.csv", "speaker,label\na,1", "`audio` column"),
        ("a.zip", "not a zip", "Download it again"),
        ("a.xlsx", "PK\3\4\0\0\0", "Save it as CSV"),
    ],
)
def test_what_is_no_corpus_gets_one_clear_problem(tmp_path, name, content, words):
    if content is not None:
        write(tmp_path / name, content)
    (problem,) = read(tmp_path / name).problems
    assert words in problem


def test_a_misspelt_column_or_part_of_a_split_is_not_ignored(tmp_path, rows):
    header, *body = rows
    corpus = read(table(tmp_path / "a.csv", [("speaker", "audio", "label", "folds", "sex", "weight"), *body]))
    assert mentions(corpus, "`folds`", "Rename it to `fold`")
    assert corpus.notes == ["Columns that are not used: folds, weight."]
    parts = [(*row[:3], "training" if number < 8 else "holdout", *row[4:]) for number, row in enumerate(body)]
    assert mentions(read(table(tmp_path / "b.csv", [header, *parts])), "fixed split", "holdout")


def test_a_recording_with_hum_is_recognised_by_its_samples_as_they_are(tmp_path):
    recording = wav(mains(5 * SAMPLE_RATE, 50, level=0.1))
    write(tmp_path / "a.wav", recording)
    (visit,) = read(table(tmp_path / "m.csv", [("speaker", "audio", "label"), ("a", "a.wav", 1)])).visits
    samples = (np.frombuffer(recording[44:], "<i2") / 2**15).astype(np.float16)
    assert hashlib.sha256(samples.tobytes()).hexdigest()[:12] in visit.marks


def test_a_speaker_is_recognised_with_other_recordings_and_in_another_order(tmp_path, rows):
    sound(tmp_path / "audio" / "later.wav")
    grown = [rows[0], ("s0", "audio/later.wav", *rows[1][2:]), *rows[1:]]
    before, after = (read(table(tmp_path / "a.csv", each)).visits for each in (rows, grown))
    assert before[0].marks & after[0].marks
    assert not before[0].marks & after[1].marks


def test_one_long_row_under_two_speakers_is_found_among_their_others(tmp_path):
    path = corpora.text_corpus(tmp_path / "texts.csv")
    write(path, path.read_text() + f"s1,{'word ' * 50},1\ns3,{'Word  ' * 50},1\ns0,yes,0\ns2,yes,0\n")
    (problem,) = read(path).problems
    assert "s1, s3 have the same text" in problem


@pytest.mark.parametrize(
    ("header", "row", "words"),
    [
        ("transcript", "Transcripts/PT {n}.txt", "names of files"),
        ("audio_file,transcript", "{n}.wav,Fine thanks. And you?", "Rename it to `audio`"),
        ("text", "#N/A", "s3 has no text"),
        ("text,age", "words,-99", "Leave it empty"),
        ("text,age", "words,999", "Leave it empty"),
    ],
)
def test_what_only_stands_in_for_words_or_an_age_is_not_learnt_from(tmp_path, header, row, words):
    lines = [f"speaker,label,{header}", *(f"s{n},{n % 2},{row.format(n=n)}" for n in range(10))]
    assert mentions(read(write(tmp_path / "manifest.csv", "\n".join(lines))), words)


def test_a_zip_reads_its_topmost_manifest_and_does_not_choose_between_two(tmp_path):
    folder = tmp_path / "corpus"
    for name, count in (("manifest.csv", 14), ("old/manifest.csv", 10), ("older/manifest.csv", 12)):
        corpora.text_corpus(folder / name, speakers=count)
    write(folder / "300_TRANSCRIPT.csv", "")
    assert len(read(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "corpus")).visits) == 14
    (folder / "manifest.csv").unlink()
    assert mentions(read(shutil.make_archive(tmp_path / "b", "zip", folder)), "old/manifest.csv", "older/manifest.csv")


def test_a_fixed_split_is_known_by_its_usual_names_and_needs_both_classes_in_dev(tmp_path):
    parts = ["Training set"] * 8 + ["validation_split"] * 2 + ["TestData"] * 2
    rows = [("speaker", "text", "label", "fold"), *((n, "words", n % 2, part) for n, part in enumerate(parts))]
    corpus = read(table(tmp_path / "a.csv", rows))
    assert (corpus.problems, fold_sizes(corpus.visits)) == ([], {"train": 8, "dev": 2, "test": 2})
    assert read(table(tmp_path / "b.csv", rows[:10] + rows[11:])).problems == [
        "The dev set needs speakers of both classes."
    ]


@pytest.mark.parametrize("mark", ["\u200b", "\u200e", "\u00ad", "\ufeff", "\ufe0f", " \u2060"])
def test_an_invisible_mark_makes_no_second_speaker_or_fold(tmp_path, rows, mark):
    sound(tmp_path / "audio" / "more.wav")
    more = ("s0", "audio/more.wav", 0, 0, "female", 30.5)
    marked = (f"s0{mark}", "audio/more.wav", f"{mark}0", f"0{mark}", f"female{mark}", 30.5)
    clean, pasted = (table(tmp_path / f"{name}.csv", [*rows, row]) for name, row in (("a", more), ("b", marked)))
    assert facts(read(pasted)) == facts(read(clean))
