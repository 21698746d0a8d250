import io
import socket
import struct
import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.formats import encode
from tests.support.speech import mains, silence, speak, wav
from voxscreen.models.audio.cleaning import clean
from voxscreen.models.audio.decode import decode
from voxscreen.result import Unscorable
from voxscreen.spec import SAMPLE_RATE

SECONDS = 12
TIME = np.arange(SECONDS * SAMPLE_RATE) / SAMPLE_RATE
SWEEP = (
    0.3 * np.sin(2 * np.pi * (200 + 40 * TIME) * TIME) + np.random.default_rng(0).normal(0, 0.01, len(TIME))
).astype(np.float32)
FORMATS = {
    "wav": {"format": "wav", "codec": "pcm_s24le", "rate": 44_100},
    "adpcm": {"format": "wav", "codec": "adpcm_ima_wav"},
    "rf64": {"format": "wav", "codec": "pcm_s16le", "rf64": "always"},
    "wave64": {"format": "w64", "codec": "pcm_s24le", "rate": 48_000},
    "aiff": {"format": "aiff", "codec": "pcm_s16be"},
    "caf": {"format": "caf", "codec": "pcm_s16le"},
    "flac": {"format": "flac", "codec": "flac"},
    "mp3": {"format": "mp3", "codec": "libmp3lame", "rate": 44_100},
    "aac": {"format": "adts", "codec": "aac"},
    "fragmented mp4": {"format": "mp4", "codec": "aac", "movflags": "empty_moov", "frag_duration": "5000000"},
    "ogg": {"format": "ogg", "codec": "libopus"},
    "browser webm": {"format": "webm", "codec": "libopus", "live": "1"},
    "wma": {"format": "asf", "codec": "wmav2"},
}


def read(*files, max_s=600, channel=None):
    return decode(map(io.BytesIO, files), max_s=max_s, channel=channel)


def refusal(*files, **options):
    with pytest.raises(Unscorable) as raised:
        read(*files, **options)
    return raised.value.reason


def likeness(audio, samples):
    return np.corrcoef(audio.samples[: len(samples)].astype(float), samples)[0, 1]


@pytest.fixture(scope="module", params=FORMATS)
def encoded(request):
    return encode(SWEEP, **FORMATS[request.param])


def test_every_format_decodes_whole(encoded):
    audio = read(encoded)
    assert audio.seconds == pytest.approx(SECONDS, abs=0.15)
    assert audio.samples.astype(float).std() == pytest.approx(SWEEP.std(), rel=0.15)
    assert audio.warnings == []


def test_a_file_that_is_cut_short_is_damaged(encoded):
    assert refusal(encoded[: len(encoded) * 6 // 10]).code == "damaged_audio"


@pytest.mark.parametrize("name", ["flac", "mp3", "aac", "fragmented mp4", "ogg", "browser webm", "wma"])
def test_a_large_hole_is_damage(name):
    data = bytearray(encode(SWEEP, **FORMATS[name]))
    third = len(data) // 3
    data[third : 2 * third] = bytes(third)
    assert refusal(data).code == "damaged_audio"


def test_a_small_hole_is_a_warning():
    data = bytearray(encode(SWEEP, **FORMATS["mp3"]))
    data[20_000:20_500] = bytes(500)
    audio = read(data)
    assert audio.seconds == pytest.approx(SECONDS, abs=0.2)
    assert [warning.code for warning in audio.warnings] == ["minor_damage"]


def test_a_sample_that_is_not_a_number_spoils_nothing_else():
    samples = SWEEP.copy()
    samples[1000], samples[2000] = np.nan, np.inf
    audio = read(encode(samples, format="wav", codec="pcm_f32le"))
    assert likeness(audio, SWEEP) > 0.999
    assert [warning.code for warning in audio.warnings] == ["minor_damage"]


@pytest.mark.parametrize("size", [0, 64_000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_header_that_was_never_brought_up_to_date_loses_nothing(size):
    data = wav(SWEEP)
    assert np.array_equal(read(data[:40] + struct.pack("<I", size) + data[44:]).samples, read(data).samples)


def test_tags_after_a_wav_are_not_audio():
    assert read(wav(SWEEP) + b"id3 " + struct.pack("<I", 50_000) + b"\x7f" * 50_000).seconds == SECONDS


def test_two_wavs_run_together_are_not_scored_by_the_first():
    assert "separate files" in refusal(wav(SWEEP) * 2).message


WAVE64 = encode(SWEEP, format="w64", codec="pcm_s16le")


@pytest.mark.parametrize("size", [0, 24, 64_024, 0xFFFFFFFF, 2**63 - 1, 2**64 - 1])
def test_a_wave64_header_that_was_never_brought_up_to_date_loses_nothing(size):
    data = bytearray(WAVE64)
    for at in (16, data.index(b"data") + 16):
        struct.pack_into("<Q", data, at, size)
    audio = read(data)
    assert np.array_equal(audio.samples, read(encode(SWEEP, format="wav", codec="pcm_s16le")).samples)
    assert audio.warnings == []


def test_what_follows_a_wave64_is_not_its_audio():
    markers = bytes.fromhex("5662f7ab2d39d21186c700c04f8edb8a") + struct.pack("<Q", 50_024) + b"\x7f" * 50_000
    assert read(WAVE64 + markers).seconds == SECONDS
    assert "separate files" in refusal(WAVE64 * 2).message


@pytest.mark.parametrize("rate", [4000, 11_127, 44_101, 384_000, 768_000])
def test_an_unusual_rate_is_read(rate):
    assert likeness(read(encode(SWEEP, format="wav", codec="pcm_s16le", rate=rate)), SWEEP[:-100]) > 0.99


@pytest.mark.parametrize(
    ("container", "codec", "mark", "offset", "packing", "value"),
    [
        ("wav", "pcm_s16le", b"fmt ", 12, "<I", 250_000_001),
        ("wav", "pcm_s16le", b"fmt ", 12, "<I", 2**32 - 1),
        ("wav", "pcm_s16le", b"fmt ", 12, "<I", 1),
        ("wav", "pcm_s16le", b"fmt ", 10, "<H", 65),
        ("wav", "pcm_s16le", b"fmt ", 10, "<H", 65_535),
        ("w64", "pcm_s16le", b"fmt ", 28, "<I", 250_000_001),
        ("au", "pcm_s16be", b".snd", 16, ">I", 250_000_001),
        ("au", "pcm_s16be", b".snd", 20, ">I", 1_000_000),
        ("aiff", "pcm_s16be", b"COMM", 16, ">H", 0x401A),
        ("aiff", "pcm_s16be", b"COMM", 8, ">H", 500),
        ("caf", "pcm_s16le", b"desc", 12, ">d", 250_000_001),
        ("matroska", "pcm_s16le", b"\xb5\x88", 2, ">d", 250_000_001),
    ],
)
def test_an_absurd_rate_or_count_of_channels_is_refused(container, codec, mark, offset, packing, value):
    data = bytearray(encode(SWEEP, format=container, codec=codec))
    struct.pack_into(packing, data, data.index(mark) + offset, value)
    assert refusal(data).code == "unreadable_audio"


def test_an_mp3_whose_rate_changes_decodes_to_its_end():
    later = encode(SWEEP, format="mp3", codec="libmp3lame", rate=48_000, write_xing="0", id3v2_version="0")
    assert read(encode(SWEEP, **FORMATS["mp3"]) + later).seconds == pytest.approx(2 * SECONDS, abs=0.2)


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (0, 1), (1, 0), (-0.3, 1)])
def test_no_wiring_of_the_channels_loses_the_sound(gains):
    assert abs(likeness(read(wav(SWEEP[:, None] * gains)), SWEEP)) > 0.999


def test_a_channel_can_be_chosen():
    stereo = wav(np.stack([SWEEP, SWEEP[::-1]], axis=1))
    assert likeness(read(stereo, channel="left"), SWEEP) > 0.999
    assert likeness(read(stereo, channel="right"), SWEEP[::-1]) > 0.999
    assert "not in stereo" in refusal(wav(SWEEP), channel="left").message


def test_every_track_is_heard():
    assert likeness(read(encode(0 * SWEEP, SWEEP, format="matroska", codec="flac")), SWEEP) > 0.999
    both = read(encode(SWEEP[::-1], SWEEP, format="matroska", codec="flac"))
    assert likeness(both, SWEEP + SWEEP[::-1]) > 0.999
    assert [warning.code for warning in both.warnings] == ["several_tracks"]


def test_files_are_joined_in_order_and_one_bad_file_spoils_the_upload():
    audio = read(wav(silence(2)), encode(SWEEP, **FORMATS["flac"]))
    assert audio.starts_s == [0, 2]
    assert likeness(audio, np.concatenate([silence(2), SWEEP])) > 0.999
    assert refusal(wav(SWEEP), b"notes").message.startswith("File 2 of 2")


def test_a_file_that_was_sent_twice_is_named():
    first, second = (wav(np.random.default_rng(seed).normal(0, 0.1, SAMPLE_RATE)) for seed in range(2))
    assert read(first, second).warnings == []
    (warning,) = read(first, second, first).warnings
    assert warning.code == "repeated_audio"
    assert "File 3 of 3 has the same sound as file 1" in warning.message


def test_a_video_without_sound_has_no_audio_track():
    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=2, width=64, height=64)
        container.mux([*stream.encode(av.VideoFrame(64, 64, "yuv420p")), *stream.encode(None)])
    assert refusal(buffer.getvalue()).code == "no_audio_track"


def test_a_playlist_opens_no_file_and_no_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(wav(SWEEP))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.wav"
        hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{address}\n#EXT-X-ENDLIST\n"
        for playlist in ("ffconcat version 1.0\nfile other.wav\n", hls):
            assert refusal(playlist.encode()).code == "unreadable_audio"
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_limit_covers_all_files_together():
    assert read(wav(SWEEP), wav(SWEEP), max_s=2 * SECONDS).seconds == 2 * SECONDS
    assert refusal(wav(SWEEP), wav(SWEEP), max_s=2 * SECONDS - 1).code == "too_long"


def test_an_overlong_recording_is_refused_before_it_is_decoded_whatever_its_header_says():
    data = bytearray(encode(silence(600), **FORMATS["flac"]))
    data[22:26] = SAMPLE_RATE.to_bytes(4)  # the count of samples in STREAMINFO
    tracemalloc.start()
    reason = refusal(data, max_s=500)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert reason.code == "too_long"
    assert peak < 1_000_000


def test_failing_storage_is_not_blamed_on_the_recording():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 100_000:
                raise OSError("the disk is gone")
            return super().read(size)

    with pytest.raises(OSError, match="disk is gone"):
        decode([Failing(wav(SWEEP)[:40] + bytes(4) + wav(SWEEP)[44:])], max_s=600)


SHORT = [encode(SWEEP[:SAMPLE_RATE], **options) for options in FORMATS.values()]


@given(
    st.sampled_from(SHORT), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=8), st.integers(0)
)
def test_any_corruption_gives_finite_audio_or_a_reason(data, changes, length):
    data = bytearray(data)
    for at, value in changes:
        data[at] = value
    try:
        audio = read(data[: length or None], max_s=20)
    except Unscorable as error:
        assert error.reason.code in {"unreadable_audio", "damaged_audio", "no_audio_track", "too_long"}
    else:
        assert np.isfinite(audio.samples).all()
        assert audio.seconds <= 20.5


def test_decoded_audio_is_as_it_was_recorded_and_cannot_be_changed():
    humming = speak(10) + mains(len(speak(10)), 50, 0.05)
    audio = decode([io.BytesIO(wav(humming))], max_s=60)
    assert clean(audio).samples.std(dtype=float) < 0.9 * humming.std()
    assert np.allclose(audio.samples, humming, atol=1e-3)
    with pytest.raises(ValueError, match="read-only"):
        audio.samples[0] = 0
