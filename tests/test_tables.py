import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from voxscreen.errors import BadInput
from voxscreen.tables import read_rows, read_table, read_text

cells = st.text("abcàèé,;\t|\"' 1\n", min_size=1, max_size=12).map(str.strip).filter(bool)


def read(data):
    return read_table(data, name="table.csv", required=("speaker", "text"), aliases={"words": "text"})


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([("speaker", "text"), (" Speaker ", "TEXT"), ("speaker", "Words")]),
    st.sampled_from([[], [["Study 4"], []], [["", ""]]]),
)
def test_a_table_reads_the_same_however_it_was_saved(rows, separator, encoding, newline, header, above):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows([*above, header, *rows, ["", ""]])
    assert [(row.get("speaker"), row.get("text")) for row in read(text.getvalue().encode(encoding))] == rows


@pytest.mark.parametrize("text", ["però è così", "città", "Niccolò"])
def test_a_windows_spreadsheet_keeps_its_accents(text):
    assert read(f"speaker;text\r\na;{text}\r\n".encode("cp1252"))[0].get("text") == text


@given(
    st.text(st.sampled_from("€ж患ș½è\u200e\u200b\u00ad😀") | st.characters(min_codepoint=32, codec="utf-8")),
    st.sampled_from(["", "charset=windows-1252\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example("5 €", "", "utf-8")
@example("\u200e", "", "utf-8")
def test_unicode_is_never_taken_for_a_windows_encoding(words, title, encoding):
    text = f"{title}speaker,text\na,{words}\n"
    assert read_text(text.encode(encoding), name="x") == text


def test_numbers_may_have_a_decimal_comma():
    assert read(b"speaker;text\na;1,5\n")[0].number("text") == 1.5


def test_rows_without_a_header_may_be_ragged():
    assert read_rows(b"a;1,5;2\n\nb;3\n", name="x") == [(1, ["a", "1,5", "2"]), (3, ["b", "3"])]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no header row"),
        (b"speaker,label\na,1\n", "no header row with the columns speaker, text"),
        (b"speaker,text\na,one, two\n", "line 2: there are more cells than columns"),
        (b"speaker,text,Text\na,b,c\n", "two columns are named text"),
        (b'speaker,text\na,"open\nb,next\n', "never closed"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00\x81\x8d\x00", "not a text file"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(data, cause):
    with pytest.raises(BadInput, match=cause):
        read(data)
