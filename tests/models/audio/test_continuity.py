"""A jump in the timestamps is a pause if the file is whole, and damage if it is not."""

import io
import re
import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.formats import encode
from voxscreen.models.audio.decode import decode
from voxscreen.result import Unscorable
from voxscreen.spec import SAMPLE_RATE

SECONDS = 12
NOISE = np.random.default_rng(0).normal(0, 0.1, SECONDS * SAMPLE_RATE)
FORMATS = {
    "live webm": {"format": "webm", "codec": "libopus", "live": "1", "cluster_time_limit": "1000"},
    "matroska": {"format": "matroska", "codec": "aac"},
    "ogg": {"format": "ogg", "codec": "libopus"},
    "mp4": {"format": "mp4", "codec": "aac"},
    "fragmented mp4": {"format": "mp4", "codec": "aac", "movflags": "empty_moov", "frag_duration": "1000000"},
}
NAMES = [*FORMATS, "browser webm"]
CLUSTER = b"\x1f\x43\xb6\x75"
DAMAGE = {"damaged_audio", "minor_damage"}


@cache
def recording(name, *pauses):
    if name != "browser webm":
        return encode(NOISE, pauses=pauses, **FORMATS[name])
    unsized = CLUSTER + b"\x7f\xff"
    return re.sub(re.escape(CLUSTER) + rb"[\x40-\x7f].", unsized, recording("live webm", *pauses), flags=re.DOTALL)


def read(data, max_s=700):
    return decode([io.BytesIO(data)], max_s=max_s)


def codes(data):
    try:
        return {warning.code for warning in read(data).warnings}
    except Unscorable as error:
        return {error.reason.code}


def starts(mark, data):
    return [match.start() for match in re.finditer(re.escape(mark), data)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("pauses", [[(6, 4)], [(6, 600)], [(3, 0.6), (6, 40), (9, 5)]], ids=str)
def test_a_pause_is_silence_on_the_recordings_clock(name, pauses):
    audio = read(recording(name, *pauses))
    paused_s = sum(jump_s for _, jump_s in pauses)
    assert [warning.code for warning in audio.warnings] == ["recording_gap"]
    assert audio.seconds == pytest.approx(SECONDS + paused_s, abs=0.15)
    assert np.count_nonzero(audio.samples) / SAMPLE_RATE == pytest.approx(SECONDS, abs=0.15)
    assert audio.samples[-SAMPLE_RATE:].any()


@pytest.mark.parametrize("at_s", [0.5, 11.9])
def test_a_pause_in_the_first_or_last_ogg_page_is_not_a_cut(at_s):
    assert codes(recording("ogg", (at_s, 30))) == {"recording_gap"}


def test_tracks_that_pause_together_give_one_warning():
    audio = read(encode(NOISE, NOISE, pauses=[(6, 4)], format="matroska", codec="flac"))
    assert [warning.code for warning in audio.warnings] == ["recording_gap", "several_tracks"]


@pytest.mark.parametrize("name", NAMES)
def test_a_sleep_past_the_limit_is_named_and_takes_no_memory(name):
    data = recording(name, (6, 30_000))
    tracemalloc.start()
    with pytest.raises(Unscorable, match="30000 s in which nothing was recorded") as raised:
        read(data, max_s=10_800)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert raised.value.reason.code == "too_long"
    assert peak < 10_000_000


@given(st.sampled_from(NAMES), st.floats(0.1, 0.6), st.integers(1, 15_000), st.booleans())
def test_lost_bytes_are_never_a_pause(name, place, size, zeroed):
    data = recording(name)
    at = round(place * len(data))
    found = codes(data[:at] + bytes(size * zeroed) + data[at + size :])
    assert "recording_gap" not in found
    assert size < 2000 or found & {*DAMAGE, "unreadable_audio"}


@pytest.mark.parametrize("zeroed", [False, True])
@pytest.mark.parametrize(
    ("name", "mark", "before"), [("ogg", b"OggS", 0), ("fragmented mp4", b"moof", 4), ("matroska", CLUSTER, 0)]
)
def test_a_whole_page_or_fragment_that_is_lost_is_damage(name, mark, before, zeroed):
    data = recording(name)
    edges = starts(mark, data)
    start, end = (edge - before for edge in edges[len(edges) // 2 :][:2])
    assert codes(data[:start] + bytes((end - start) * zeroed) + data[end:]) == {"damaged_audio"}


@pytest.mark.parametrize(
    ("name", "mark", "offset"),
    [("fragmented mp4", b"tfdt", -4), ("fragmented mp4", b"trun", 4), ("live webm", CLUSTER, 12)],
)
def test_a_zeroed_header_that_hides_packets_is_damage(name, mark, offset):
    data = bytearray(recording(name))
    at = starts(mark, data)[5] + offset
    data[at : at + 8] = bytes(8)
    assert codes(data) == {"damaged_audio"}


@pytest.mark.parametrize("zeroed", [False, True])
def test_a_hole_across_a_fragments_start_does_not_pass_for_the_end(zeroed):
    data = recording("fragmented mp4")
    at = starts(b"moof", data)[5] - 10
    assert codes(data[:at] + bytes(20 * zeroed) + data[at + 20 :]) == {"damaged_audio"}
    assert codes(data + b"TAG" + bytes(5000)) == set()


def test_zeroed_opus_is_damage_though_it_decodes():
    data = encode(NOISE, format="mp4", codec="libopus")
    assert codes(data[:20_000] + bytes(1000) + data[21_000:]) == {"minor_damage"}


def test_a_corrupt_timestamp_is_not_a_pause():
    data = bytearray(recording("live webm"))
    data[starts(CLUSTER, data)[5] + 8] = 0xFF
    assert codes(data) == {"damaged_audio"}


@pytest.mark.parametrize("name", NAMES)
def test_a_long_pause_does_not_make_a_hole_look_small(name):
    data = recording(name, (3, 600))
    at = len(data) // 2
    assert codes(data[:at] + bytes(10_000) + data[at + 10_000 :]) == {"damaged_audio"}
