# ruff: noqa: RUF001
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.speech import speak
from voxscreen.models.features.descriptors import NAMES, describe_prosody, describe_wording
from voxscreen.models.features.ngrams import describe_ngrams
from voxscreen.models.features.words import in_one_script, split_words


def wording(text, any_script=True):
    return dict(zip(NAMES["wording"], describe_wording(text, 1, any_script=any_script), strict=True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("我用iPhone打电话。", ["我", "用", "iPhone", "打", "电", "话"]),
        ("きょうは", ["き", "ょ", "う", "は"]),
        ("สวัสดี", ["ส", "วั", "ส", "ดี"]),
        ("मैं ठीक हूँ", ["मैं", "ठीक", "हूँ"]),
        ("잠을 못 잤어요", ["잠을", "못", "잤어요"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert split_words(text) == words


def test_chinese_wording_counts_its_characters_and_either_kind_of_punctuation():
    found = wording("我最近很累，睡得不好。")
    assert found == wording("我最近很累, 睡得不好.")
    assert (np.expm1(found["log_word_rate"]), 1 / found["sentences_per_word"]) == pytest.approx((9, 9))


@given(st.text("abcèü ,.?!;:…'1"))
def test_latin_wording_is_as_older_bundles_compute_it(text):
    assert wording(text) == wording(text, any_script=False)


@pytest.mark.parametrize(
    ("language", "one", "other"), [("zh", "我覺得很難過", "我觉得很难过"), ("sr", "Не спавам лепо", "Ne spavam lepo")]
)
def test_both_scripts_of_a_language_become_one(language, one, other):
    assert in_one_script(one, language) == in_one_script(other, language) == other
    assert in_one_script(one, "ja") == one


def test_ngrams_ignore_case_and_spacing_and_have_unit_length():
    spaced, unspaced, other, empty = describe_ngrams(["OK， 我 很累", "ok,我很累", "今天不错", ""])
    assert (spaced @ unspaced, np.linalg.norm(spaced)) == pytest.approx((1, 1))
    assert spaced @ other < 0.1
    assert np.isfinite(empty).all()


def test_each_value_of_prosody_has_its_own_name():
    named = dict(zip(NAMES["prosody"], describe_prosody(speak(8)), strict=True))
    assert len(named) == len(NAMES["prosody"])
    assert 150 < 2 ** (named["pitch_st_median"] / 12) < 280
